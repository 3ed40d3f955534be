space x in [0, 2*pi]
time t in [0, 1]
field u
periodic x
u_t = u_xx
u(x, 0) = sin(x)
stage ddr
stage decompose(t = [0.5], interface = xpinn)
