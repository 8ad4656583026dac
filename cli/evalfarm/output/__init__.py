"""Results as people and CI read them: on a terminal, as Markdown and as JUnit XML."""
