"""What the scheduler needs as a process: its lease, background tasks and the index of open runs."""
