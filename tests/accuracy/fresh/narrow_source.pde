# expect {"error": 1e-06, "seconds": 120, "fields": ["u"]}
# A Gaussian source a fiftieth of the plate wide
# Reference, good to 1e-11: a double series at two lengths
space x, y in [0, 1]
field u
let s = 0.02
-lap(u) = exp(-((x - 0.3)^2 + (y - 0.62)^2)/(2*s^2))/(2*pi*s^2)
u = 0 on boundary
