# A block with a step and a cavity, heated inside, held cold at its foot and cooled by air
space x, y, z in box(x = [0, 1], y = [0, 1], z = [0, 1]) - box(x = [0.6, 2], y = [-1, 2], z = [0.6, 2]) -
    ball([0.3, 0.5, 0.4], 0.15)
field T
lap(T) = -1
T = 0 on z = 0
T_n = -2*T on rest
