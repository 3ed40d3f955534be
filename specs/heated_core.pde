# Regions and outputs: a heated core in a shell, each with its own field
shape outer = disk([0, 0], 1)
shape core = disk([0, 0], 0.5)
shape shell = outer - core
space x, y in outer
field Tc in core
field Ts in shell
-5*lap(Tc) = 10 in core
lap(Ts) = 0 in shell
Tc = Ts on core & shell
5*Tc_n = Ts_n on core & shell
Ts = 0 on outer
output centre = Tc(0, 0)
output heat = integral(-Ts_n on outer)
exact Tc = 1/8 + 5/4*log(2) - (x^2 + y^2)/2
exact Ts = -5/8*log(x^2 + y^2)
