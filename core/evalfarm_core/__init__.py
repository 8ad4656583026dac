"""What the services must agree on: the data model, requests, protocols, settings and errors."""
