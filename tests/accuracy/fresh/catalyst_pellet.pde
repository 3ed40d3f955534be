# expect {"error": 1e-06, "seconds": 60, "fields": ["c"]}
# A second-order reaction at Thiele modulus 60; the positive solution
# Reference, good to 1e-11: collocation at two tolerances
coordinates spherical
space r in [0, 0.003]
field c
let D = 2e-6
let k = 20
D*lap(c) = k*c^2
c = 40 on r = 0.003
