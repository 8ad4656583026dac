"""What several commands share: options, and following a run to its report."""
