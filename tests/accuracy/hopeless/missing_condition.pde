# expect {"hopeless": true, "seconds": 30}
# Nothing fixes the start of v
time t in [0, 3]
field u, v
u' = v - u
v' = -u
u(0) = 1
