# A manufactured solution: the source and every condition follow from the exact line
space x, y in [0, 1]
time t in [0, 1]
field u
manufacture f
u_t = div((1 + u^2)*grad(u)) + f
u = exact(u) on x = 0 or x = 1
u_n = exact(u_n) on rest
u = exact(u) on t = 0
exact u = exp(-t*x)*atan(x + 2*y)
