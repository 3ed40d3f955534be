# expect {"error": 1e-06, "seconds": 60, "unknowns": {"E": 7.662997267457e-21}}
# The ground state of an 8 nm GaAs well, in joules
# Reference, good to 1e-11: the matching condition, checked by shooting
space x in [-20e-9, 20e-9]
field psi
eigenvalue E
let hbar = 1.054571817e-34
let m = 0.067*9.1093837015e-31
let eV = 1.602176634e-19
let V = if abs(x) < 4e-9 then 0 else 0.3*eV
-hbar^2/(2*m)*psi'' + V*psi = E*psi
psi = 0 on boundary
