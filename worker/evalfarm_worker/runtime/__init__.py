"""What a worker needs as a process: Celery's consumer, heartbeats, threads and the store."""
