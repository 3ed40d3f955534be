# An unknown as the end of a range, with bounds: how deep oxygen reaches into tissue that uses it up
unknown L = 1 in [0.1, 5]
space x in [0, L]
field c
c'' = 1
c(0) = 1
c(L) = c'(L) = 0
exact c = (1 - x/sqrt(2))^2
exact L = sqrt(2)
