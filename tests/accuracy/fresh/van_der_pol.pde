# expect {"error": 1e-06, "seconds": 120, "fields": ["y"], "floor": 1e-10}
# Relaxation oscillations with three fast jumps
# Reference, good to 1e-10: DOP853, checked against LSODA
time t in [0, 60]
field y
let mu = 20
y'' - mu*(1 - y^2)*y' + y = 0
y(0) = 2
y'(0) = 0
