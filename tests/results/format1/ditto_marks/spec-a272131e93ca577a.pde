time t in [0, 3]
field u
let g(t) = table("notes.csv")
u_t = g(t)
u(0) = 0
