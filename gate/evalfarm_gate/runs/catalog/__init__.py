"""Finding runs: a summary of each, the index of those, and filters over it."""
