# Inviscid Burgers before its shock (DDC-PINNs, section 5.2, with an initial value of ours)
space x in [-1, 1]
time t in [0, 1]
field u
u_t = -u*u_x
u(-1, t) = u(1, t)
u(x, 0) = sin(pi*x)/4
