"""Evidence from real learners, rendered for a terminal."""
