"""What a promotion must respect besides its policy: the queue for holdouts, repairs, and optional rules."""
