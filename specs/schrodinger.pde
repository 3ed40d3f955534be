# A complex field: a moving soliton of the nonlinear Schrodinger equation
space x in [-8, 8]
time t in [0, 2]
complex field psi
let g = sech(x - 2*t + 2)*exp(I*(2*x - 3*t/2))
I*psi_t + psi_xx/2 + abs(psi)^2*psi = 0
psi = g on boundary
psi = g on t = 0
exact psi = g
