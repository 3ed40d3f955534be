# A round steel bar is taken from the furnace and quenched in oil
space x, y in disk([0, 0], 0.02)
time t in [0, 60]
field T
7850*600*T_t = 30*lap(T)
-30*T_n = 1500*(T - 320) on boundary
T(x, y, 0) = 1120
output centre = T(0, 0, 60)
output released = integral(7850*600*(1120 - T(x, y, 60)))
