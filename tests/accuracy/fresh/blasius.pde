# expect {"error": 1e-06, "seconds": 60, "fields": ["f"], "floor": 1e-10}
# The laminar boundary layer on a flat plate
# Reference, good to 1e-10: collocation at two tolerances
space eta in [0, 12]
field f
2*f''' + f*f'' = 0
f(0) = f'(0) = 0
f'(12) = 1
