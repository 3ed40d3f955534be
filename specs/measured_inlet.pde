# A table: a stirred tank follows a tabulated inlet concentration
time t in [0, 5]
field c
let inlet(t) = table("measured_inlet.csv")
c' = inlet(t) - c
c(0) = 0
