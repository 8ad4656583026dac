"""The process supervisor of `up`, Flower, and the health endpoints of the services."""
