# Water cools a heated copper block on the floor of a channel
shape channel = box(x = [0, 0.05], y = [0, 0.005])
shape block = box(x = [0.01, 0.015], y = [0, 0.002])
shape fluid = channel - block
space x, y in channel
field u, v, p, Tf in fluid
field Ts in block
let vel = [u, v]
1000*dot(grad(vel), vel) + grad(p) = 1e-3*lap(vel)
div(vel) = 0
4.18e6*dot(vel, grad(Tf)) = 0.6*lap(Tf)
-400*lap(Ts) = 5e6
vel = [0.04*y*(0.005 - y)/0.005^2, 0] on x = 0
1e-3*dot(grad(vel), normal) - p*normal = 0 on x = 0.05
vel = 0 on rest
Tf = 300 on x = 0
Tf = Ts on fluid & block
0.6*Tf_n = 400*Ts_n on fluid & block
Tf_n = 0 on rest
Ts_n = 0 on rest
output hottest = Ts(0.0125, 0) - 300
output carried = integral(4.18e6*u*(Tf - 300) on x = 0.05)
