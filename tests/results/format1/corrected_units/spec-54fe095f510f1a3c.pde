time t in [0, 1]
field u
u'' = -u
u(0) = 0
u'(0) = 1
stage corrector(dt = 0.05)
