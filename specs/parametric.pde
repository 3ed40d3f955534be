# A param: one solve for every Peclet number in a range
space x in [0, 1]
param Pe in [1, 20]
field u
Pe*u_x = u_xx
u = 0 on x = 0
u = 1 on x = 1
exact u = (exp(Pe*x) - 1)/(exp(Pe) - 1)
