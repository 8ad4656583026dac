"""Webhook events: how they are signed, and their delivery from the outbox."""
