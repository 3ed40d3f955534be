space x in [0, 1]
complex field u
eigenvalue E
-u'' - 4*I*u' + 4*u = E*u
u = 0 on boundary
