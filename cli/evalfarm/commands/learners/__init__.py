"""The commands that deal with real learners."""
