# An event: a ball that keeps nine tenths of its speed at each bounce
time t in [0, 10]
field y
y'' = -9.81
y(0) = 10
y'(0) = 0
when y < 0: y' = -0.9*y'
