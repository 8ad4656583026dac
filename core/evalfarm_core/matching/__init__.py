"""Users' regular expressions and JSON Schemas, vetted and applied in bounded time."""
