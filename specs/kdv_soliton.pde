# A soliton of the Korteweg-de Vries equation (DDC-PINNs, section 5.3)
space x in [-40, 40]
time t in [0, 1]
field u
let soliton = 3*sech(x/2 - t/2)^2
u_t + u*u_x + u_xxx = 0
u = soliton on boundary
u_x = soliton_x on x = 40
u(x, 0) = 3*sech(x/2)^2
exact u = soliton
