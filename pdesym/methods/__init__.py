"""The ways to discretise a problem."""
