"""The commands that plan, start and look up runs."""
