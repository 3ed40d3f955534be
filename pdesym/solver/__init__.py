"""How a problem is solved without tuning: scaling, refinement, time slabs and the error estimate."""
