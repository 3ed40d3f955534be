# expect {"error": 0.001, "seconds": 120, "fields": ["u"]}
# A mound that spreads at finite speed, with a kink at each edge
# Reference, good to 1e-11: Barenblatt's closed form
space x in [-6, 6]
time t in [0, 3]
field u
u_t = (u^2)_xx
u = 0 on boundary
u(x, 0) = max(1 - x^2/12, 0)
