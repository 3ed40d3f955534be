# expect {"error": 1e-05, "seconds": 120, "fields": ["theta"]}
# The temperature rise in a cooled copper block under a 50 W hot spot, in SI units
# Reference, good to 1e-11: a double series
space x in [0, 0.04], y in [0, 0.03], z in [0, 0.006]
field theta
let k = 390
let h = 2e4
let s = 0.003
let flux = 50/(2*pi*s^2)*exp(-((x - 0.016)^2 + (y - 0.015)^2)/(2*s^2))
lap(theta) = 0
k*theta_n = flux on z = 0.006
-k*theta_n = h*theta on z = 0
theta_n = 0 on rest
