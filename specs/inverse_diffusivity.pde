# An unknown constant: a diffusivity from 60 synthetic readings, made with D = 0.1 and noise of 0.005
space x in [0, 1]
time t in [0, 1]
field u
unknown D = 1
data "inverse_diffusivity.csv"
u_t = D*u_xx
u = 0 on boundary
u(x, 0) = sin(pi*x)
