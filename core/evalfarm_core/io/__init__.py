"""Users' files and text: reading, writing, escaping, and saying what is wrong with them."""
