time t in [0, 200]
field u
u'' = -u
u(0) = 0
u'(0) = 1
