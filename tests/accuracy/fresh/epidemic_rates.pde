# expect {"error": 1e-06, "seconds": 120, "fields": ["S", "I", "R"], "unknowns": {"beta": 0.45, "gamma": 0.12}}
# Two rates from noiseless counts of the infected, every third day
# Reference, good to 1e-11: DOP853, checked against LSODA
time t in [0, 90]
field S, I, R
let N = 1e5
unknown beta = 0.3
unknown gamma = 0.2
data "epidemic_rates.csv"
S' = -beta*S*I/N
I' = beta*S*I/N - gamma*I
R' = gamma*I
S(0) = N - 50
I(0) = 50
R(0) = 0
