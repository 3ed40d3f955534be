# expect {"error": 0.001, "seconds": 120, "fields": ["u"]}
# The condition changes type halfway along a side
# Reference, good to 1e-11: the series about that point, fitted at two lengths
space x in [-1, 1], y in [0, 1]
field u
lap(u) = 0
u = 0 on y = 0 and x < 0
u = 500 on x = 1
u_n = 0 on rest
