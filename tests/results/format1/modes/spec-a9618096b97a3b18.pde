space x in [0, pi]
field u
eigenvalue E
-u'' = E*u
u = 0 on boundary
output spread = integral(x^2*u^2)/integral(u^2)
