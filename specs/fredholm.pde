# An integral term with fixed limits: a Fredholm equation of the second kind
space x in [0, 1]
field u
u = exp(x) - x + integral(x*s*u(s), s, 0, 1)
exact u = exp(x)
