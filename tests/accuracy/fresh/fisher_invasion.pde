# expect {"error": 1e-06, "seconds": 120, "fields": ["u"]}
# A colony grows into a travelling front
# Reference, good to 1e-11: Chebyshev lines at two resolutions
space x in [0, 30]
time t in [0, 12]
field u
u_t = u_xx + u*(1 - u)
u_n = 0 on boundary
u(x, 0) = 0.5*exp(-x^2/2)
