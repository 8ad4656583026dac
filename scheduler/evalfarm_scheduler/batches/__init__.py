"""Orders whose calls go through providers' batch APIs.

They share the journal, the budget and the progress record with live orders, but no pacing: a batch has
limits of its own, and its state is in the store, not in workers' heartbeats.
"""
