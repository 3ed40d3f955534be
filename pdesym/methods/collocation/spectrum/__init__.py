"""The parts of the search for the lowest eigenvalues, which `solver.eigen` directs."""
