# An eigenvalue: the lowest tone of a drum is 5.78319, the square of the first zero of J0
space x, y in disk([0, 0], 1)
field u
eigenvalue lambda
-lap(u) = lambda*u
u = 0 on boundary
