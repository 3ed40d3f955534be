# An STL part: steady heat in a wedge, against a manufactured solution (needs pdesym[mesh])
space x, y, z in mesh("stl_part.stl")
field T
manufacture q
-lap(T) = q
T = exact(T) on boundary
exact T = exp(x/2)*cos(y) + z^2
