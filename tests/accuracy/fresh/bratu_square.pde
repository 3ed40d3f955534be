# expect {"error": 1e-06, "seconds": 120, "fields": ["u"], "floor": 1e-09}
# Thermal ignition below the fold at 6.81; the lower, stable branch
# Reference, good to 1e-9: Chebyshev collocation at two degrees
space x, y in [0, 1]
field u
lap(u) + 6*exp(u) = 0
u = 0 on boundary
