time t in [0, 1]
field u
u_t = -u
u(0) = 1
