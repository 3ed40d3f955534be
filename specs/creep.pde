# A fractional derivative: the strain of a polymer under a steady load
time t in [0, 4]
field strain
strain + diff(strain, t, 1/2) = 1
strain(0) = 0
exact strain = 1 - exp(t)*erfc(sqrt(t))
