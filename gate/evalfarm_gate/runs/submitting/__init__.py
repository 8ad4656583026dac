"""From a request to a frozen run: reading it, refusing it, and opening it once for each key."""
