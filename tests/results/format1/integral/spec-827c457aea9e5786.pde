# An integral term: a Volterra integro-differential equation
time t in [0, 5]
field y
y' + y = integral(exp(s - t)*y(s), s, 0, t)
y(0) = 1
exact y = exp(-t)*cosh(t)
