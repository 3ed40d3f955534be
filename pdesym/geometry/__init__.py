"""The floating-point geometry behind `shapes` and `places`."""
