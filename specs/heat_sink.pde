# An aluminium heat sink with five fins takes 20 W from a chip under its middle
shape base = box(x = [0, 40[mm]], y = [0, 38[mm]], z = [0, 4[mm]])
shape fin = box(x = [0, 40[mm]], y = [0, 2[mm]], z = [0, 25[mm]])
space x, y, z in base + repeat(fin, 5, [0, 9[mm], 0])
field T
let k = 200[W/(m*K)]
let heat = 20[W]/(pi*(6[mm])^2)*exp(-((x - 20[mm])^2 + (y - 19[mm])^2)/(6[mm])^2)

lap(T) = 0
k*T_n = heat on z = 0
k*T_n = -50[W/(m^2*K)]*(T - 25[degC]) on rest
output rise = T(20[mm], 19[mm], 0) - 25[degC]
