"""Criteria that are decided without a model."""
