# Heat crosses a strip with thirty insulated holes
shape holes = repeat(repeat(disk([0.5, 0.5], 0.25), 6, [1, 0]), 5, [0, 1])
space x, y in box(x = [0, 6], y = [0, 5]) - holes
field T

lap(T) = 0
T = x on x = 0 or x = 6
T_n = 0 on rest

output conductivity = integral(T_n on x = 6)/5
