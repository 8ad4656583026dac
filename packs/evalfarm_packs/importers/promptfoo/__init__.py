"""promptfoo's configurations, and its files of tests."""
