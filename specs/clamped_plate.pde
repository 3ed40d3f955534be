# A clamped elliptic plate under a uniform load
space x, y in ellipse([0, 0], [2, 1])
field w

lap(lap(w)) = 1
w = 0 on boundary
w_n = 0 on boundary

exact w = 2*(1 - x^2/4 - y^2)^2/59
