# A forced wave in a cube (DDR-PINN, section 4.8)
space x, y, z in [0, 1]
time t in [0, sqrt(2)]
field u
let mode = sin(pi*x)*sin(pi*y)*sin(pi*z)
u_tt = lap(u) - mode*sin(sqrt(2)*pi*t)
u = 0 on boundary
u = 0 on t = 0
u_t = (sqrt(3) - sqrt(2))/pi*mode on t = 0
exact u = mode/pi^2*(sin(sqrt(3)*pi*t) - sin(sqrt(2)*pi*t))
