# The lowest tones of a flat steel tuning fork that is held by its stem. Try it with --modes 2
shape slot = box(x = [0.01, 0.1], y = [-0.004, 0.004]) + disk([0.01, 0], 0.004)
shape body = box(x = [0.01, 0.09], y = [-0.008, 0.008]) + disk([0.01, 0], 0.008)
space x, y in body + box(x = [-0.02, 0.004], y = [-0.003, 0.003]) - slot
field u, v
eigenvalue omega2
let d = [u, v]
let strain = (grad(d) + transpose(grad(d)))/2
let stress = 210e9/(1 - 0.3^2)*(0.7*strain + 0.3*trace(strain)*eye(2))

div(stress) + 7850*omega2*d = 0
d = 0 on x = -0.02
dot(stress, normal) = 0 on rest
output hertz = sqrt(omega2)/(2*pi)
