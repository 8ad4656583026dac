"""The gate's Prometheus metrics."""
