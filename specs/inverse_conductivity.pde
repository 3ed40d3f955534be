# An unknown field: a conductivity profile from synthetic temperatures
space x in [0, 1]
field u, a
data "inverse_conductivity.csv"
(a*u_x)_x = 0
a(0) = 1
exact u = log(1 + x)
exact a = 1 + x
