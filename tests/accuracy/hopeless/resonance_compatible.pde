# expect {"hopeless": true, "seconds": 30}
# Any multiple of sin(pi*x)*sin(pi*y) can be added to a solution
space x, y in [0, 1]
field u
lap(u) + 2*pi^2*u = sin(2*pi*x)*sin(pi*y)
u = 0 on boundary
