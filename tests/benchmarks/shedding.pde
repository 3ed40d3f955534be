# Schäfer and Turek's 2D-3: a flow past a cylinder swells, sheds vortices and dies down
shape cylinder = disk([0.2, 0.2], 0.05)
space x, y in box(x = [0, 2.2], y = [0, 0.41]) - cylinder
time t in [0, 8]
field u, v, p
let vel = [u, v]
let traction = 1e-3*dot(grad(vel), normal) - p*normal
[u_t, v_t] + dot(grad(vel), vel) + grad(p) = 1e-3*lap(vel)
div(vel) = 0
vel = [6*sin(pi*t/8)*y*(0.41 - y)/0.41^2, 0] on x = 0
traction = 0 on x = 2.2
vel = 0 on rest
u(x, y, 0) = 0
v(x, y, 0) = 0
