"""A network of space alone, stepped through time: Neural Galerkin, CEENs, or the user's own stepper."""
