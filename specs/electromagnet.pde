# The field in the air gap of an iron C-core, from 500 ampere-turns
space x in [-0.1, 0.1], y in [-0.1, 0.1]
field A
let ring = max(abs(x), abs(y))
let mu = 4e-7*pi*(if 0.03 < ring < 0.05 and (x < 0 or abs(y) > 0.002) then 2000 else 1)
let coil(c) = if abs(x - c) < 0.005 and abs(y) < 0.02 then 500/(0.01*0.04) else 0

-div(grad(A)/mu) = coil(-0.023) - coil(-0.057)
A = 0 on boundary
output gap = -A_x(0.04, 0)
