# expect {"error": 0.0001, "seconds": 120, "fields": ["w"], "floor": 1e-08}
# Laminar flow along a duct with a re-entrant corner
# Reference, good to 1e-8: rational fits with poles clustered at the corners
space x, y in box(x = [-1, 1], y = [-1, 1]) - box(x = [0, 1], y = [0, 1])
field w
-lap(w) = 1
w = 0 on boundary
