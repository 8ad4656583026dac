"""The search that `auto-improve` makes over several rounds. It reads training results and nothing else."""
