# expect {"error": 1e-05, "seconds": 120, "fields": ["w"], "floor": 1e-10}
# A clamped steel plate under pressure, in SI units
# Reference, good to 1e-10: Legendre-Galerkin at two degrees
space x in [0, 1.5], y in [0, 1]
field w
let E = 2e11
let nu = 0.3
let h = 0.01
let D = E*h^3/(12*(1 - nu^2))
D*lap(lap(w)) = 1e4
w = 0 on boundary
w_n = 0 on boundary
