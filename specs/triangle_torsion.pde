# A polygon: torsion of a triangular bar
space x, y in polygon([-1, -sqrt(3)], [2, 0], [-1, sqrt(3)])
field phi
lap(phi) = -2
phi = 0 on boundary
exact phi = (x + 1)*((x - 2)^2 - 3*y^2)/6
