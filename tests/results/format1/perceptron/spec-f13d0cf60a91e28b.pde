space x in [0, 1]
time t in [0, 1]
field u
u_t = u_xx/pi^2
u(0, t) = u(1, t) = 0
u(x, 0) = sin(pi*x)
