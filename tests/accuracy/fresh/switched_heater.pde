# expect {"error": 0.0001, "seconds": 120, "fields": ["T"], "floor": 1e-10}
# Part of a steel rod is heated for two minutes, in SI units and Celsius
# Reference, good to 1e-10: a series at two lengths
space x in [0, 0.2]
time t in [0, 300]
field T
let k = 45
let rho = 7800
let cp = 460
let q = if 0.05 < x < 0.08 and t < 120 then 1e7 else 0
rho*cp*T_t = k*T_xx + q
T = 20 on boundary
T(x, 0) = 20
