# expect {"hopeless": true, "seconds": 30}
# By Kaplan's argument the first sine mode is infinite before t = 0.04
space x in [0, 1]
time t in [0, 0.2]
field u
u_t = u_xx + u^2
u = 0 on boundary
u(x, 0) = 40*sin(pi*x)
