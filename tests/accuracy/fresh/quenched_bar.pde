# expect {"error": 0.0001, "seconds": 120, "fields": ["T"]}
# A quarter of a steel bar dropped into oil, in SI units and Celsius
# Reference, good to 1e-11: a product of two slab series
space x in [0, 0.05], y in [0, 0.03]
time t in [0, 120]
field T
let k = 40
let rho = 7800
let cp = 600
let h = 2000
rho*cp*T_t = k*lap(T)
T_n = 0 on x = 0 or y = 0
-k*T_n = h*(T - 40) on x = 0.05 or y = 0.03
T(x, y, 0) = 850
