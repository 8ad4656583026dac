"""People's labels of a run's replies: the blind sample, and the figures that the labels correct."""
