# expect {"error": 1e-06, "seconds": 120, "fields": ["h", "u"], "floor": 1e-09}
# A hump splits, steepens and meets the walls of a basin, in SI units
# Reference, good to 1e-9: Fourier lines at two resolutions
space x in [0, 100]
time t in [0, 15]
field h, u
let g = 9.81
h_t + (h*u)_x = 0
(h*u)_t + (h*u^2 + g*h^2/2)_x = 0
u = 0 on boundary
h(x, 0) = 2 + 0.2*exp(-((x - 50)/10)^2)
u(x, 0) = 0
