# expect {"error": 1e-06, "seconds": 60, "fields": ["f"]}
# The laminar boundary layer on a flat plate. Reference: collocation at two tolerances
space eta in [0, 12]
field f
2*f''' + f*f'' = 0
f(0) = f'(0) = 0
f'(12) = 1
