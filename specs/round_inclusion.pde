# A jump on a curve: a fibre that conducts ten times better than its matrix
space x, y in [-1, 1]
field T
let k = if x^2 + y^2 < 0.4^2 then 10 else 1
div(k*grad(T)) = 0
T = 0 on x = -1
T = 1 on x = 1
T_n = 0 on y = -1 or y = 1
output conductivity = integral(k*T_n on x = 1)
