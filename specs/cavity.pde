# Vectors: steady Navier-Stokes in a lid-driven cavity at Re = 100
space x, y in [0, 1]
field u, v, p
let vel = [u, v]
dot(grad(vel), vel) + grad(p) = 0.01*lap(vel)
div(vel) = 0
vel = [4*x*(1 - x), 0] on y = 1
vel = [0, 0] on x = 0 or x = 1 or y = 0
p(0, 0) = 0
