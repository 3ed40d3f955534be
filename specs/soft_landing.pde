# A control field: the gentlest push that moves a cart by one and stops it there
time t in [0, 1]
field x, push
x'' = push
x(0) = x'(0) = x'(1) = 0
x(1) = 1
minimise integral(push^2, t, 0, 1)
exact x = 3*t^2 - 2*t^3
exact push = 6 - 12*t
