# expect {"hopeless": true, "seconds": 30}
# Characteristics cross at t = 1/pi, and no classical solution goes on from there
space x in [-1, 1]
time t in [0, 1]
field u
periodic x
u_t + u*u_x = 0
u(x, 0) = 0.3 - sin(pi*x)
