# The Helmholtz equation, oscillating faster along y than along x
space x, y in [-1, 1]
field u
lap(u) + u = (1 - 17*pi^2)*sin(pi*x)*sin(4*pi*y)
u = 0 on boundary
exact u = sin(pi*x)*sin(4*pi*y)
