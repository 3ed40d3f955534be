# Fitting a field: the heating along a rod, from noisy readings. They were made from q = 10*(1 + x), with noise 0.002
space x in [0, 1]
field T, q
data "hidden_source.csv"
-T'' = q
T = 0 on boundary
regularise q''
output middle = q(0.5)
