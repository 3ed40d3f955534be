# Advection and diffusion in 3D (DDR-PINN, section 4.7)
space x, y, z in [0, 1]
time t in [0, 2*pi]
field u
let c(a) = cos(2*pi*a)
let s(a) = sin(2*pi*a)
let S = (cos(t) - 0.4*pi*s(x)*c(y)*c(z) - 0.2*pi*c(x)*s(y)*c(z)
- 0.1*pi*c(x)*c(y)*s(z) + 1.2*pi^2*c(x)*c(y)*c(z))
u_t + 0.2*u_x + 0.1*u_y + 0.05*u_z = 0.1*lap(u) + S
u(0, y, z, t) = u(1, y, z, t) = c(y)*c(z) + sin(t)
u(x, 0, z, t) = u(x, 1, z, t) = c(x)*c(z) + sin(t)
u(x, y, 0, t) = u(x, y, 1, t) = c(x)*c(y) + sin(t)
u(x, y, z, 0) = c(x)*c(y)*c(z)
exact u = cos(2*pi*x)*cos(2*pi*y)*cos(2*pi*z) + sin(t)
