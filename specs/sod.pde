# Sod's shock tube: a rarefaction, a contact and a shock in an ideal gas. Try it with --tol 1e-2
space x in [0, 1]
time t in [0, 0.2]
field rho, u, p
let gamma = 1.4
let energy = p/(gamma - 1) + rho*u^2/2

rho_t + (rho*u)_x = 0
(rho*u)_t + (rho*u^2 + p)_x = 0
energy_t + ((energy + p)*u)_x = 0
u = 0 on boundary

rho(x, 0) = (if x < 0.5 then 1 else 0.125)
u(x, 0) = 0
p(x, 0) = (if x < 0.5 then 1 else 0.1)

output plateau_pressure = p(0.6, 0.2)
output plateau_speed = u(0.6, 0.2)
