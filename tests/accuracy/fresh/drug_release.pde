# expect {"error": 0.001, "seconds": 120, "fields": ["c"]}
# A loaded microsphere in a perfect sink, in SI units
# Reference, good to 1e-11: Crank's series, checked against the series of images
coordinates spherical
space r in [0, 50e-6]
time t in [0, 600]
field c
let D = 1e-12
c_t = D*lap(c)
c = 0 on r = 50e-6
c(r, 0) = 250
