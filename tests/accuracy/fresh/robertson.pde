# expect {"error": 1e-06, "seconds": 120, "fields": ["A", "B", "C"]}
# Robertson's stiff kinetics
# Reference, good to 1e-11: Radau, checked against LSODA
time t in [0, 40]
field A, B, C
let k1 = 0.04
let k2 = 3e7
let k3 = 1e4
A' = -k1*A + k3*B*C
B' = k1*A - k2*B^2 - k3*B*C
C' = k2*B^2
A(0) = 1
B(0) = C(0) = 0
