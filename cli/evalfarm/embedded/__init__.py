"""A farm inside the command's own process."""
