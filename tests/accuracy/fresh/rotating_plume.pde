# expect {"error": 1e-05, "seconds": 120, "fields": ["c"], "floor": 1e-09}
# A blob of dye spreads during half a turn of a vortex
# Reference, good to 1e-9: the closed form in the whole plane
space x, y in [-1, 1]
time t in [0, 0.5]
field c
let vel = 2*pi*[-y, x]
c_t + dot(vel, grad(c)) = 0.002*lap(c)
c = 0 on boundary
c(x, y, 0) = exp(-((x - 0.35)^2 + y^2)/(2*0.09^2))
