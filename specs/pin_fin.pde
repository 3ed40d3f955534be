# Units: the heat that an aluminium pin gives off
space x in [0, 50[mm]]
field T
let k = 200[W/(m*K)]
let h = 25[W/(m^2*K)]
let d = 4[mm]
let area = pi*d^2/4
k*area*T'' = h*pi*d*(T - 20[degC])
T(0) = 80[degC]
T'(50[mm]) = 0
output heat = -k*area*T'(0)
