# expect {"hopeless": true, "seconds": 30}
# The solution may rest at zero for any time before it rises as a parabola
time t in [0, 2]
field y
y' = sqrt(y)
y(0) = 0
