# An infinite range: the boundary layer on a flat plate
space y in [0, inf]
field f
f''' + f*f''/2 = 0
f(0) = f'(0) = 0
f'(inf) = 1
output shear = f''(0)
