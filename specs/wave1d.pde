# A forced string (DDR-PINN, section 4.4)
space x in [0, 1]
time t in [0, 3]
field u
u_tt = u_xx + pi^2*x*(1 - x)*cos(pi*t) - 2*cos(pi*t) + 2
u(0, t) = u(1, t) = 0
u(x, 0) = 0
u_t(x, 0) = 0
exact u = x*(1 - x)*(1 - cos(pi*t))
