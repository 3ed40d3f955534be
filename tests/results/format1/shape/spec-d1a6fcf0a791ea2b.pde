space x, y in box(x = [-1, 1], y = [-1, 1]) - disk([0, 0], 0.5)
field u
let k = 1
lap(u) = 0
u = k*exp(x)*cos(y) on boundary
output mean = integral(u)/integral(1)
stage decompose(x = [0.1], y = [0])
