# expect {"error": 0.0001, "seconds": 120, "fields": ["V"]}
# A European put, from its kinked value at expiry
# Reference, good to 1e-11: the Black-Scholes formula
space S in [0, 400]
time t in [0, 1]
field V
let K = 100
let r = 0.05
let sigma = 0.2
V_t + sigma^2*S^2*V_SS/2 + r*S*V_S - r*V = 0
V(S, 1) = max(K - S, 0)
V(0, t) = K*exp(-r*(1 - t))
V(400, t) = 0
