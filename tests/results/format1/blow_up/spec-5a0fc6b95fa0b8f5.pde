# The solution is tan(t), which is infinite at pi/2
time t in [0, 2]
field y
y' = 1 + y^2
y(0) = 0
