"""What the gate keeps about real learners: their sessions, their learning checks, and the item banks."""
