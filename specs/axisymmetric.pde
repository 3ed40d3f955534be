# Cylindrical coordinates: lap has its 1/r term, and the axis needs no condition
coordinates cylindrical
space r in [0, 1], z in [0, 1]
field T
let g = exp(-r^2)*cos(z)
lap(T) = (4*r^2 - 5)*g
T = g on r = 1 or z = 0 or z = 1
exact T = g
