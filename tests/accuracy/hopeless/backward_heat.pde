# expect {"hopeless": true, "seconds": 30}
# No earlier temperature diffuses into one with a kink
space x in [0, 1]
time t in [0, 0.1]
field u
u_t = u_xx
u = 0 on boundary
u(x, 0.1) = min(x, 1 - x)
