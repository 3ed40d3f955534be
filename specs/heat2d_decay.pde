# A decaying mode of the 2D heat equation (DDC-PINNs, section 5.4)
space x, y in [0, pi]
time t in [0, 1]
field u
u_t = lap(u) + exp(-t)*sin(x)*sin(y)
u = 0 on boundary
u(x, y, 0) = sin(x)*sin(y)
exact u = exp(-t)*sin(x)*sin(y)
