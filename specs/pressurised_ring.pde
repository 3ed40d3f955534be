# Matrices: plane-stress elasticity in SI units, on a quarter of a pressurised ring
shape outer = disk([0, 0], 2)
shape bore = disk([0, 0], 1)
space x, y in (outer - bore) & box(x = [0, 2], y = [0, 2])
field u, v
let E = 2e11
let nu = 0.3
let P = 1e8
let strain = (grad([u, v]) + transpose(grad([u, v])))/2
let stress = E/(1 - nu^2)*((1 - nu)*strain + nu*trace(strain)*eye(2))
div(stress) = [0, 0]
dot(stress, normal) = -P*normal on bore
dot(stress, normal) = [0, 0] on outer
u = 0 on x = 0
v = 0 on y = 0
stress[0][1] = 0 on x = 0 or y = 0
let stretch = P/(3*E)*(1 - nu + 4*(1 + nu)/(x^2 + y^2))
exact u = stretch*x
exact v = stretch*y
