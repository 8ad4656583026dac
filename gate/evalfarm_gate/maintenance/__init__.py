"""Jobs over a whole project's store: verifying it, pruning old runs and erasing a learner."""
