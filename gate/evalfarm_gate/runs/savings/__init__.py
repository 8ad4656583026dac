"""Reusing other runs' results, and reporting what each saving came to."""
