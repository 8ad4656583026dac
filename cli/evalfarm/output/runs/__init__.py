"""Plans, runs and trends, rendered for a terminal."""
