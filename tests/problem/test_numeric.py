import numpy as np
import pytest
import sympy as sp

from pdesym.errors import PdesymError
from pdesym.symbolic.numeric import FUNCTIONS, REWRITES, evaluate

x, y = sp.symbols("x y")
UNARY = [f for f in (*FUNCTIONS, *REWRITES) if issubclass(f, sp.Function) and f is not sp.atan2]


@pytest.mark.parametrize("function", UNARY, ids=str)
def test_functions_agree_with_sympy(function):
    values = [-2.5, -0.3, 0.4, 1.7]
    exact = [complex(function(sp.Float(value)).evalf()) for value in values]
    expected = [np.nan if number.imag else number.real for number in exact]
    assert evaluate(function(x, evaluate=False), {x: values}) == pytest.approx(expected, nan_ok=True)


def test_branches_conditions_and_broadcasting():
    values = {x: [[-1], [4]], y: [0, 5]}
    branches = sp.Piecewise((sp.sqrt(x), (x > 0) & ~sp.Eq(y, 0)), (sp.Max(x, y, 1), True))
    assert evaluate(branches, values).tolist() == [[1, 5], [4, 2]]
    assert evaluate((x < y) | (x > 9), values).tolist() == [[True, True], [False, True]]
    assert evaluate(sp.pi, values).tolist() == [[np.pi] * 2] * 2


def test_what_has_no_value():
    with pytest.raises(PdesymError, match="`y` has no value"):
        evaluate(x + y, {x: 1})
    with pytest.raises(PdesymError, match="cannot be evaluated"):
        evaluate(sp.Function("u")(x), {x: 1})
