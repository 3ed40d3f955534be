# expect {"hopeless": true, "seconds": 30}
# The readings fix h*A = 0.6, but neither factor
time t in [0, 5]
field T
unknown h = 1
unknown A = 2
data "product_of_unknowns.csv"
T' = -h*A*(T - 20)
T(0) = 90
