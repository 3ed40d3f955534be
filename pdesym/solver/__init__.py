"""How a problem is solved without tuning: scaling, refinement, windows and the error estimate."""
