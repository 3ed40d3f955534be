# A moving end: the ice that grows on a lake in a day of frost
time t in [0, 24[h]]
field s(t)
space x in [0, s(t)]
field T
let k = 2.2[W/(m*K)]
let rho = 917[kg/m^3]
rho*2100[J/(kg*K)]*T_t = k*T_xx
T(0, t) = -10[degC]
T(s(t), t) = 0[degC]
rho*334[kJ/kg]*s' = k*T_x(s(t), t)
s(0) = 0
output thickness = s(24[h])
