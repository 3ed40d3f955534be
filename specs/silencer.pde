# Sound passes through an expansion chamber in a round pipe
coordinates cylindrical
space r, z in box(r = [0, 0.025], z = [-0.2, 0.5]) + box(r = [0, 0.1], z = [0, 0.3])
complex field p
let k = 2*pi*850/343

lap(p) + k^2*p = 0
p_n + I*k*p = 2*I*k on z = -0.2
p_n + I*k*p = 0 on z = 0.5
p_n = 0 on rest
output loss_dB = -20*log10(abs(p(0, 0.5)))
