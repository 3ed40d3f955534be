# Polar coordinates: the potential between two rings
coordinates polar
space r in [1, 2], theta in [0, 2*pi]
periodic theta
field u
lap(u) = 0
u(1, theta) = 0
u(2, theta) = 3/2*cos(theta)
exact u = (r - 1/r)*cos(theta)
