time t in [0, 1]
field u
unknown k = 1
let g(t) = table("forcing.csv")
data "readings.csv"
u' = k*g(t)
u(0) = 0
