"""Systems of ordinary differential equations, by collocation at Radau's points."""
