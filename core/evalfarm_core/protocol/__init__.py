"""What the services tell one another, through the broker and the store."""
