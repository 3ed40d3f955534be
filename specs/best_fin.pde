# An optimisation: the length at which a given amount of metal gives off the most heat
unknown L = 20[mm] in [5[mm], 200[mm]]
space x in [0, L]
field T
let k = 200[W/(m*K)]
let thickness = 100[mm^2]/L
k*thickness*T'' = 2*25[W/(m^2*K)]*T
T(0) = 50[K]
T'(L) = 0
maximise -k*thickness*T'(0)
