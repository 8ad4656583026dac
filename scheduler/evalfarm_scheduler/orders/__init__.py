"""One order: its jobs, retries, journal, budget and progress."""
