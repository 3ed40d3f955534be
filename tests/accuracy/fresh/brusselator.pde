# expect {"error": 1e-05, "seconds": 120, "fields": ["u", "v"]}
# An oscillating reaction with diffusion
# Reference, good to 1e-11: Chebyshev lines at two resolutions
space x in [0, 1]
time t in [0, 10]
field u, v
let A = 1
let B = 3
let alpha = 0.02
u_t = A + u^2*v - (B + 1)*u + alpha*u_xx
v_t = B*u - u^2*v + alpha*v_xx
u = 1 on boundary
v = 3 on boundary
u(x, 0) = 1 + sin(2*pi*x)
v(x, 0) = 3
