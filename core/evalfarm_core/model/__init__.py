"""The vocabulary that every service shares: cases, revisions, orders, jobs and results."""
