space x in [0, 1]
field u
unknown a = 1, b = 1
data "probes.csv"
u' = a*b
u(0) = 0
