"""When the next call to a pool may leave."""
