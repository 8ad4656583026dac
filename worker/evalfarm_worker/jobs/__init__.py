"""What a job asks of a model, and what it makes of the reply."""
