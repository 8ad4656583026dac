"""The checks behind `evalfarm doctor`."""
