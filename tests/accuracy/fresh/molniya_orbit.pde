# expect {"error": 1e-06, "seconds": 120, "fields": ["x", "y"]}
# A day of a satellite with eccentricity 0.72, in SI units
# Reference, good to 1e-11: Kepler's equation, checked against DOP853
time t in [0, 86400]
field x, y
let GM = 3.986004418e14
let r = sqrt(x^2 + y^2)
x'' = -GM*x/r^3
y'' = -GM*y/r^3
x(0) = 7.4e6
y(0) = 0
x'(0) = 0
y'(0) = 9630
