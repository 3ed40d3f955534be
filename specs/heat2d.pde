# Advection and diffusion in 2D (DDR-PINN, section 4.5, with its initial value corrected)
space x, y in [0, 1]
time t in [0, 2*pi]
field u
let S = y^2*cos(t) - 0.4*pi*sin(2*pi*x) + 0.4*pi^2*cos(2*pi*x) + 0.2*(1 - y)*(1 - sin(t))
u_t + 0.2*u_x + 0.1*u_y = 0.1*lap(u) + S
u(0, y, t) = u(1, y, t) = y^2*sin(t) - y^2 + 3
u(x, 0, t) = cos(2*pi*x) + 2
u(x, 1, t) = cos(2*pi*x) + sin(t) + 1
u(x, y, 0) = cos(2*pi*x) - y^2 + 2
exact u = cos(2*pi*x) + y^2*sin(t) - y^2 + 2
