"""`rejudge`: an earlier run's stored replies, graded again. It calls no actor and activates nothing."""
