"""A subpackage for each section of `evalfarm --help`. A command's module is imported only when it runs."""
