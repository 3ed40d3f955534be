# expect {"error": 1e-06, "seconds": 60, "fields": ["u"]}
# An interior layer of width 0.003 where the flow converges
# Reference, good to 1e-11: closed form, checked by collocation
space x in [0, 1]
field u
let eps = 1e-5
eps*u'' + (x - 0.37)*u' = x - 0.37
u(0) = 1
u(1) = -1
