"""What stands behind `up`, `flower` and the health endpoints of the services."""
