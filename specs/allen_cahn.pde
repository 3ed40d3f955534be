# Allen-Cahn on a periodic line: sharp fronts form between two phases
space x in [-1, 1]
time t in [0, 1]
field u
periodic x
u_t = 0.0001*u_xx + 5*u - 5*u^3
u(x, 0) = x^2*cos(pi*x)
