space x, y in disk([0, 0], 1)
field T
let k = if x^2 + y^2 < 1/9 then 4 else if x^2 + y^2 < 4/9 then 2 else 1
-div(k*grad(T)) = 4
T = 0 on boundary
