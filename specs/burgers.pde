# Viscous Burgers: a sine wave steepens into a front
space x in [-1, 1]
time t in [0, 1]
field u
let nu = 0.01/pi
u_t + u*u_x = nu*u_xx
u(-1, t) = u(1, t) = 0
u(x, 0) = -sin(pi*x)
