"""What each role is told, and how its request is laid out."""
