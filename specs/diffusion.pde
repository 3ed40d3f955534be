# Diffusion with a decaying source (DDC-PINNs, section 5.1)
space x in [-1, 1]
time t in [0, 1]
field u
u_t = u_xx + exp(-t)*(pi^2 - 1)*sin(pi*x)
u(-1, t) = u(1, t) = 0
u(x, 0) = sin(pi*x)
exact u = exp(-t)*sin(pi*x)
