# expect {"error": 1e-06, "seconds": 120, "fields": ["psi"]}
# An abrupt silicon junction at equilibrium, in SI units
# Reference, good to 1e-11: collocation on each side, at two tolerances
space x in [-1e-6, 0.5e-6]
field psi
let q = 1.602176634e-19
let eps = 11.7*8.8541878128e-12
let Vt = 0.025852
let ni = 1e16
let NA = 1e22
let ND = 5e22
let doping = if x < 0 then -NA else ND
eps*psi'' = q*(ni*exp(psi/Vt) - ni*exp(-psi/Vt) - doping)
psi(-1e-6) = -Vt*asinh(NA/(2*ni))
psi(0.5e-6) = Vt*asinh(ND/(2*ni))
