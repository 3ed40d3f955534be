# `on rest` and a re-entrant corner: an L-shaped plate, held at two ends and insulated elsewhere
space x, y in box(x = [-1, 1], y = [-1, 1]) - box(x = [0, 1], y = [0, 1])
field T
lap(T) = 0
T = 1 on x = 1
T = 0 on y = 1
T_n = 0 on rest
output flow = integral(T_n on x = 1)
