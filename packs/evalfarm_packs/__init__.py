"""Case packs: reading, writing, importing and splitting them."""
