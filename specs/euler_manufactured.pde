# The compressible Euler equations for an ideal gas, with a manufactured supersonic flow.
# `pdesym manufacture` prints the four sources and the data, for testing another code.
space x, y in [0, 1]
time t in [0, 1/2]
field rho, u, v, p
let gamma = 1.4
let vel = [u, v]
let E = p/(gamma - 1) + rho*dot(vel, vel)/2

manufacture f_mass, f_x, f_y, f_energy
rho_t + div(rho*vel) = f_mass
diff(rho*vel, t) + div(rho*outer(vel, vel)) + grad(p) = [f_x, f_y]
E_t + div((E + p)*vel) = f_energy

# Both velocity components exceed the speed of sound, so every wave enters at x = 0 or y = 0.
let state = [rho, u, v, p]
state = exact(state) on x = 0 or y = 0
state = exact(state) on t = 0

exact rho = 1 + sin(pi*(x - t))*cos(pi*y)/10
exact u = 2 + cos(pi*x)*sin(pi*(y + t))/10
exact v = 2 + sin(pi*(x + y))*cos(pi*t)/10
exact p = 1 + cos(pi*(x - y - t))/5
