# An integral constraint: pure Neumann data, made unique by a zero mean
space x, y in [0, 1]
field u
-lap(u) = 1
u_n = -1/4 on boundary
integral(u) = 0
exact u = 1/24 - ((x - 1/2)^2 + (y - 1/2)^2)/4
