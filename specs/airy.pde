# Special functions: a wave that turns back at x = 0
space x in [-10, 2]
field u
u'' = x*u
u(-10) = airyai(-10)
u(2) = airyai(2)
exact u = airyai(x)
