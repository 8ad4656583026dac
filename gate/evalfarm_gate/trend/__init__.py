"""Benches over time, and the test for drift."""
