# Outputs: the greatest value and where it occurs, and a curve in time
space x in [0, 1]
time t in [0, 1]
field T
T_t = T_xx + (1 - 2*t + pi^2*t*(1 - t))*sin(pi*x)
T = 0 on boundary
T(x, 0) = 0
exact T = t*(1 - t)*sin(pi*x)
output peak = max(T)
output hottest = max(T in space)
