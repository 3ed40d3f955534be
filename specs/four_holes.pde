# Combined shapes: Laplace's equation on a plate with four holes
shape plate = box(x = [-0.5, 0.5], y = [-0.5, 0.5])
shape holes = disk([0.3, 0.3], 0.1) + disk([-0.3, 0.3], 0.1) + disk([0.3, -0.3], 0.1) + disk([-0.3, -0.3], 0.1)
space x, y in plate - holes
field u
lap(u) = 0
u = 1 on plate
u = 0 on holes
