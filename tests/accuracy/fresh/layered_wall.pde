# expect {"error": 0.0001, "seconds": 120, "fields": ["T"]}
# Plaster, wool and brick through two cold days, in SI units and Celsius
# Reference, good to 1e-11: Laplace inversion on two contours
space x in [0, 0.195]
time t in [0, 2*86400]
field T
let k = if x < 0.015 then 0.5 else if x < 0.095 then 0.04 else 0.8
let rho_c = if x < 0.015 then 1.3e6 else if x < 0.095 then 4e4 else 1.5e6
let T_out = 2 + 8*sin(2*pi*t/86400)
rho_c*T_t = (k*T_x)_x
-k*T_n = 8*(T - 20) on x = 0
-k*T_n = 25*(T - T_out) on x = 0.195
T(x, 0) = 20
