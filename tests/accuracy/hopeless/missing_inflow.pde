# expect {"hopeless": true, "seconds": 30}
# The inflow at x = 0 is not given, and the outflow that is given does not depend on it
space x in [0, 1]
time t in [0, 0.5]
field u
u_t + u_x = 0
u(x, 0) = exp(-x)
u(1, t) = exp(t - 1)
