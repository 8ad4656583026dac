"""Brings in the tests of other tools, and says what does not carry over."""
