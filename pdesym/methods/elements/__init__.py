"""High-order Galerkin elements on a curved mesh."""
