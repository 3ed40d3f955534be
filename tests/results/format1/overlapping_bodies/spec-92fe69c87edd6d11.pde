space x, y, z in mesh("overlap.stl")
field u
lap(u) = 0
u = x + y on boundary
