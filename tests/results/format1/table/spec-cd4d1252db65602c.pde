time t in [0, 4]
field u
let g(t) = table("step.csv")
u_t = g(t)
u(0) = 0
