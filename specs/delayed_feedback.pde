# A delay: a correction that comes one unit of time late overshoots
time t in [0, 10]
field y
y' = -y(t - 1)
y = 1 in t < 0
output last = y(10)
