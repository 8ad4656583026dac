"""The settings: their schema, and the file that holds them."""
