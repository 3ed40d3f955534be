# expect {"hopeless": true, "seconds": 30}
# The source drives the resonant mode, so there is no solution
space x, y in [0, 1]
field u
lap(u) + 2*pi^2*u = x*(1 - x)*y*(1 - y)
u = 0 on boundary
