"""A run's result as files for CI: JUnit XML and a Markdown comment."""
