"""Functions that evaluate and store themselves."""
