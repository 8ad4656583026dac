"""What the gate tells Prometheus."""
