time t in [0, 1]
complex field psi
I*psi_t = 2*psi
psi(0) = 1
