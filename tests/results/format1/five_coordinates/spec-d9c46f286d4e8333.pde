space a, b, c, d in [0, 1]
param k in [1, 2]
field u
lap(u) = 0
u = a*b + k*c - d on boundary
