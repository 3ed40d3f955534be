"""The values that an exact solution gives to the unknown constants and eigenvalues."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from pdesym.analysis.claims import Claim, refutation
from pdesym.analysis.closed_forms import integrated, limit
from pdesym.analysis.intervals import CannotTellError, IntervalArithmetic, NotRealError, middle, sign_of
from pdesym.analysis.proof import Budget
from pdesym.analysis.substitution import GAP, put
from pdesym.arrays import Array
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import NonlocalTerm

Constants = dict[sp.Symbol, sp.Expr]


def infer(problem: Problem, claims: Sequence[Claim], guesses: Constants, budget: Budget) -> Constants:
    """Exact values that make the claims hold at a few points. If any values make them hold everywhere, these do.

    A constant on which no claim depends keeps its guess.
    """
    symbols = list(guesses)
    generic = {x: (guess or 1) * sp.Rational(1013 + 7 * i, 1000) for i, (x, guess) in enumerate(guesses.items())}
    rows: list[sp.Expr] = []
    derivatives = np.empty((0, len(symbols)))
    for claim in sorted(claims, key=lambda claim: not _is_linear(claim.expression, symbols)):
        expression = claim.expression
        if not expression.has(*symbols):
            continue
        samples = [sample | {symbol: float(value) for symbol, value in generic.items()} for sample in claim.samples]
        expression = integrated(expression, problem, samples, budget)
        if expression.has(GAP) and (value := limit(expression, problem, samples[:3], budget)) is not None:
            expression = value
        if expression.has(NonlocalTerm, GAP):
            raise CannotTellError("an unknown stands in an integral or a limit that has no closed form")
        chart = claim.chart
        for point in claim.points[: len(symbols) + 1]:
            shares = (sp.Rational(share.numerator, share.denominator) for share in point)
            at = {x: a + share * (b - a) for x, share, a, b in zip(chart.variables, shares, chart.lows, chart.highs)}
            row = put(expression, at)
            slope = np.array([_number(put(row.diff(symbol) * generic[symbol], generic)) for symbol in symbols])
            stacked = np.vstack([derivatives, slope / (np.abs(slope).max() or 1)])
            if np.linalg.matrix_rank(stacked / (np.abs(stacked).max(axis=0) + 1e-300), 1e-9) > len(rows):
                rows, derivatives = [*rows, row], stacked
    if not rows:
        return guesses
    moving = _independent(derivatives, symbols)
    rest = {symbol: guess for symbol, guess in guesses.items() if symbol not in moving}
    rows = [put(row, rest) for row in rows]
    if all(_is_linear(row, moving) for row in rows):
        matrix = sp.Matrix(rows).jacobian(moving)
        right = -sp.Matrix(rows).xreplace(dict.fromkeys(moving, 0))
        values = matrix.LUsolve(right, iszerofunc=lambda v: not _number(v))
        return rest | dict(zip(moving, map(_recognised, values)))
    solutions = budget.attempt(lambda: sp.solve(rows, moving, dict=True, simplify=False, check=False), 0.5) or []
    real = [found for found in solutions if len(found) == len(moving) and all(v.n().is_Number for v in found.values())]
    if not real:
        raise CannotTellError(f"no closed form was found for {', '.join(map(str, moving))}")
    # Of several roots, the first that the other claims accept; failing that, the nearest to the guess.
    real.sort(key=lambda root: (_misfits(claims, rest | root), sum(abs(float(root[s] - guesses[s])) for s in moving)))
    if _misfits(claims, rest | real[0]) and not _are_all_roots(rows, moving, solutions):
        raise CannotTellError(f"no value that fits was found for {', '.join(map(str, moving))}")
    return rest | {symbol: _recognised(value) for symbol, value in real[0].items()}


def _are_all_roots(rows: list[sp.Expr], symbols: list[sp.Symbol], solutions: list[Constants]) -> bool:
    """SymPy gives only some roots of a transcendental equation, and may write a real one with complex parts."""
    values = [value.n() for found in solutions for value in found.values()]
    is_plain = all(v.is_Number or (v.is_number and abs(sp.im(v)) > 1e-9 * abs(v)) for v in values)
    if len(symbols) > 1:
        return is_plain and all(row.is_polynomial(*symbols) and sp.total_degree(row, *symbols) <= 2 for row in rows)
    (row,), (x,) = rows, symbols
    is_inverted = row.count(x) == 1 and not any(wave.has(x) for wave in row.atoms(TrigonometricFunction))
    return is_plain and (is_inverted or (row.is_polynomial(x) and sp.degree(row, x) <= 4))


def _misfits(claims: Sequence[Claim], values: Constants) -> int:
    return sum(refutation(replace(claim, expression=put(claim.expression, values))) is not None for claim in claims)


def _is_linear(expression: sp.Expr, symbols: list[sp.Symbol]) -> bool:
    return not any(expression.diff(symbol).has(*symbols) for symbol in symbols)


def _independent(derivatives: Array, symbols: list[sp.Symbol]) -> list[sp.Symbol]:
    scaled = derivatives / (np.abs(derivatives).max(axis=0) + 1e-300)
    ranks = [0] + [np.linalg.matrix_rank(scaled[:, : count + 1], 1e-9) for count in range(len(symbols))]
    return [symbol for symbol, before, after in zip(symbols, ranks, ranks[1:]) if after > before]


def _number(constant: sp.Expr) -> float:
    try:
        value = IntervalArithmetic()(constant)
    except NotRealError:
        raise CannotTellError("an equation with an unknown has no real value") from None
    return middle(value) if sign_of(value) else 0.0


def _recognised(value: sp.Expr) -> sp.Expr:
    """A fraction times a power of pi, if the value is one to 100 digits."""
    if value.is_Rational or not _number(value):
        return value if value.is_Rational else sp.S.Zero
    for unit in (sp.pi**power for power in (0, 2, 1, 4, -1, -2)):
        size = sp.Integer(10) ** int(np.log10(abs(_number(value))))
        guess = sp.Rational(_number(value / unit / size)).limit_denominator(10**6) * unit * size
        if not _number(value - guess):
            return guess
    return value
