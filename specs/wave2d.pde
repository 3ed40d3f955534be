# A forced square membrane (DDR-PINN, section 4.6)
space x, y in [0, 1]
time t in [0, 2*sqrt(2)]
field u
u_tt = lap(u) + sin(pi*x)*sin(pi*y)*sin(sqrt(2)/2*pi*t)
u = 0 on boundary
u(x, y, 0) = 0
u_t(x, y, 0) = 0
exact u = 2/(3*pi^2)*sin(pi*x)*sin(pi*y)*(sin(sqrt(2)/2*pi*t) - sin(sqrt(2)*pi*t)/2)
