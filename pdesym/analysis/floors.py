"""`floor` as the finitely many cases that it has on a problem's domain."""

import math

import numpy as np
import sympy as sp

from pdesym.analysis.intervals import CannotTellError
from pdesym.problem.record import Problem
from pdesym.symbolic.intervals import enclose
from pdesym.symbolic.nodes import Floor

MOST_STEPS = 50


def as_steps(expression: sp.Expr, problem: Problem) -> sp.Expr:
    ranges = {x: (np.array(low), np.array(high)) for x, (low, high) in zip(problem.symbols, problem.bounds.T)}

    def cases(argument: sp.Expr) -> sp.Expr:
        low, high = map(float, enclose(argument, ranges)) if argument.free_symbols <= {*ranges} else (0, math.inf)
        if not high - low < MOST_STEPS:
            raise CannotTellError(f"a floor or a mod is followed through at most {MOST_STEPS} steps")
        levels = range(math.floor(low - 1e-9), math.floor(high + 1e-9) + 1)
        return sp.Piecewise(*((n, argument < n + 1) for n in levels[:-1]), (levels[-1], True))

    return expression.replace(Floor, cases)
