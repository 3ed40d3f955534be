# A steel lifting lug, welded along its foot and pulled up and sideways by a pin. Try it with --tol 1e-2
shape pin = cylinder([0, -1[m], 60[mm]], [0, 1[m], 60[mm]], 14[mm])
shape head = cylinder([0, -8[mm], 60[mm]], [0, 8[mm], 60[mm]], 35[mm])
shape web = box(x = [-35[mm], 35[mm]], y = [-8[mm], 8[mm]], z = [0, 60[mm]])
space x, y, z in head + web - pin
field u, v, w
let d = [u, v, w]
let strain = (grad(d) + transpose(grad(d)))/2
let stress = 210[GPa]/1.3*(strain + 0.75*trace(strain)*eye(3))
let pull = [0.6, 0, 0.8]

div(stress) = 0
d = 0 on z = 0
dot(stress, normal) = -100[MPa]*max(0, -dot(normal, pull))*normal on pin
dot(stress, normal) = 0 on rest
output sway = u(0, 0, 95[mm])
