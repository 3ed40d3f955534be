# expect {"error": 1e-06, "seconds": 60, "unknowns": {"omega2": 33697.55659546}}
# The lowest squared frequency of a tapered steel blade, in SI units
# Reference, good to 1e-11: Rayleigh-Ritz at two degrees
space x in [0, 0.8]
field w
eigenvalue omega2
let E = 2.1e11
let rho = 7850
let b = 0.04
let h = 0.02 - 0.015*x
(E*b*h^3/12*w_xx)_xx = omega2*rho*b*h*w
w(0) = w_x(0) = 0
w_xx(0.8) = w_xxx(0.8) = 0
