# expect {"error": 1e-05, "seconds": 120, "fields": ["p", "v"]}
# A pulse in water is partly reflected by sediment, in SI units
# Reference, good to 1e-11: d'Alembert's waves in closed form
space x in [0, 2]
time t in [0, 5.5e-4]
field p, v
let rho = if x < 1 then 1000 else 1800
let c = if x < 1 then 1500 else 2000
let pulse = 1e4*exp(-((x - 0.5)/0.08)^2)
p_t + rho*c^2*v_x = 0
rho*v_t + p_x = 0
v = 0 on boundary
p(x, 0) = pulse
v(x, 0) = pulse/(1000*1500)
