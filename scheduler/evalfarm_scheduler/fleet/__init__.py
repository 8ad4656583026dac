"""The workers, their heartbeats and the broker."""
