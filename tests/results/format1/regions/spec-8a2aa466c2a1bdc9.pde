space x in [0, 2]
field a in box(x = [0, 1])
field b in box(x = [1, 2])
a'' = 0
b'' = 0
a(0) = 0
b(2) = 3
a(1) = b(1)
2*a'(1) = b'(1)
