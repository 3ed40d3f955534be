# expect {"error": 1e-06, "seconds": 60, "fields": ["T"]}
# A steel pin that loses heat by convection and radiation, in SI units
# Reference, good to 1e-11: collocation at two tolerances
space x in [0, 0.25]
field T
let d = 0.006
let h = 12
let emissivity = 0.8
let sigma = 5.670374419e-8
let T_air = 300
let k = 11 + 0.013*T
let loss = h*(T - T_air) + emissivity*sigma*(T^4 - T_air^4)
(k*T_x)_x = 4/d*loss
T(0) = 1100
-k*T_x = loss on x = 0.25
