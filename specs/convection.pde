# A layer that is heated from below breaks into plumes, at a Rayleigh number of 100,000
space x in [0, 2], z in [0, 1]
time t in [0, 20]
periodic x
field u, w, p, T
let vel = [u, w]
let nu = 1/sqrt(1e5)

diff(vel, t) + dot(grad(vel), vel) + grad(p) = nu*lap(vel) + [0, T]
T_t + dot(vel, grad(T)) = nu*lap(T)
div(vel) = 0
integral(p) = 0
vel = 0 on boundary
T = 1 - z on boundary
vel = 0 on t = 0
T = 1 - z + 0.05*sin(pi*z)*(cos(pi*x) + 0.5*sin(2*pi*x)) on t = 0
