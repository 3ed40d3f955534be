# expect {"hopeless": true, "seconds": 30}
# Solutions exist only up to a factor of 3.5138
space x in [0, 1]
field u
u'' + 3.6*exp(u) = 0
u(0) = u(1) = 0
