# Advection and diffusion in 1D, with an oscillating inflow (DDR-PINN, section 4.3)
space x in [0, 1]
time t in [0, 2]
field u
u_t + u_x = 0.005*u_xx + 2*pi*(1 - x)*cos(2*pi*t) - sin(2*pi*t)
u(0, t) = sin(2*pi*t)
u(1, t) = 0
u(x, 0) = 0
exact u = (1 - x)*sin(2*pi*t)
