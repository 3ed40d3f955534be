# A curved surface: a Robin condition on a ball
space x, y, z in ball([0, 0, 0], 1)
field u
let g = 1/sqrt((x - 2)^2 + y^2 + z^2)
lap(u) = 0
u_n + u = dot(normal, grad(g)) + g on boundary
exact u = g
