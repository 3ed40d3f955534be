coordinates cylindrical
space r, z in [0, 1]
field u, w, c(z)
let guess = [u, w]
lap(guess) = [0, 0]
guess = [r, -2*z] on boundary
c_z = w(1, z)
c(0) = 0
output flow = integral(guess)
