space x in [0, 1]
field u
u'' = -2
u = 0 on boundary
