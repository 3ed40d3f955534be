# Spherical coordinates and an output: a ball cools from its surface
coordinates spherical
space r in [0, 1]
time t in [0, 0.2]
field T
T_t = lap(T) - (1 - r^2 - 6)*exp(-t)
T(1, t) = 0
T(r, 0) = 1 - r^2
output stored = integral(T on t = 0.2)    # 8*pi/15*exp(-0.2)
exact T = (1 - r^2)*exp(-t)
