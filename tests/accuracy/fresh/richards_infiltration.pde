# expect {"error": 1e-05, "seconds": 120, "fields": ["h"], "floor": 1e-08}
# A wetting front in Haverkamp's sand, in cm and s
# Reference, good to 1e-8: Chebyshev lines at two resolutions
space z in [0, 40]
time t in [0, 360]
field h
let theta(s) = 0.075 + 1.611e6*(0.287 - 0.075)/(1.611e6 + abs(s)^3.96)
let K(s) = 0.00944*1.175e6/(1.175e6 + abs(s)^4.74)
diff(theta(h), t) = (K(h)*(h_z + 1))_z
h(0, t) = -61.5
h(40, t) = -20.7 - 40.8*exp(-t/10)
h(z, 0) = -61.5
