"""SymPy expressions: the nodes that pdesym adds, and their values and bounds in floating point."""
