"""SymPy's integrals and limits, taken only where they agree with an independent numerical evaluation."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import cycle, pairwise

import sympy as sp

from pdesym.analysis.integrals import ACCURACY, IntervalQuadrature
from pdesym.analysis.intervals import DIGITS, CannotTellError, NotRealError, is_finite, middle, sign_of
from pdesym.analysis.proof import Budget
from pdesym.analysis.quadrature import DivergentError
from pdesym.analysis.substitution import GAP, NO_VALUE
from pdesym.problem.record import Problem
from pdesym.symbolic.nodes import STEPS, LineIntegral, NonlocalTerm, Tabulated
from pdesym.symbolic.numeric import evaluate

Sample = Mapping[sp.Symbol, float]
"""Values of the free symbols at which to compare."""

_SHARES = (0.377, 0.9999, 0.7219, 1e-4, 0.1531, 0.5683, 0.8867)
"""Where in its range an outer variable of integration is put: near both ends, and at no simple fraction."""
_OPEN_GAPS = (0.0137, 1.9e-4)
"""A closed form holds for any gap, so it is compared where quadrature is accurate."""


def integrated(
    expression: sp.Expr, problem: Problem, samples: Sequence[Sample], budget: Budget, rounds: bool = False
) -> sp.Expr:
    """Carry out what integrals can be. With `rounds`, a constant one with no closed form becomes its decimal value."""

    def visit(node: sp.Basic, samples: Sequence[Sample]) -> sp.Basic:
        if not node.has(NonlocalTerm):
            return node
        if isinstance(node, sp.Piecewise) and not any(condition.has(NonlocalTerm) for _, condition in node.args):
            cases = []
            for value, condition in node.args:
                taken = [sample for sample in samples if evaluate(condition, sample)]
                samples = [sample for sample in samples if sample not in taken]
                cases.append((visit(value, taken), condition))
            return sp.Piecewise(*cases)
        if isinstance(node, LineIntegral):
            node = node.func(node.body, node.args[1], *(visit(end, samples) for end in node.limits))
            body = visit(node.body, _within(node, problem, samples)) if node.body.has(NonlocalTerm) else node.body
            # Term by term, so that a large term cannot hide the mistake in a small one.
            for terms in dict.fromkeys([sp.Add.make_args(sp.expand_mul(body)), (body,)]):
                parts = []
                for scale, rest in (term.as_independent(*node.bound, as_Add=False) for term in terms):
                    if (part := value_of(node.func(sp.powsimp(rest), *node.args[1:]), samples)) is None:
                        break
                    parts.append(scale * part)
                else:
                    return sp.Add(*parts)
            return node
        if isinstance(node, NonlocalTerm):
            return (_rounded(node, problem) if rounds else None) or node
        return node.func(*(visit(argument, samples) for argument in node.args))

    def value_of(node: LineIntegral, samples: Sequence[Sample]) -> sp.Expr | None:
        closed = budget.attempt(lambda: _by_sympy(node)) if samples else None
        if closed is not None and _agrees(node, closed, problem, samples):
            return closed
        return _rounded(node, problem) if rounds else None

    return visit(expression, [{GAP: gap, **sample} for sample, gap in zip(samples, cycle(_OPEN_GAPS))])


def _by_sympy(node: LineIntegral) -> sp.Expr | None:
    if node.body.has(NonlocalTerm, Tabulated, sp.Piecewise, sp.DiracDelta, *STEPS):
        return None
    result = sp.integrate(node.body, (node.bound[0], *node.limits))
    # SymPy also asks whether a real parameter is finite.
    result = result.xreplace({test: sp.true for test in result.atoms(sp.Rel) if test.has(sp.oo, -sp.oo)})
    return None if result.has(sp.Integral, sp.I, *NO_VALUE) else result


def _within(node: LineIntegral, problem: Problem, samples: Sequence[Sample]) -> list[Sample]:
    found: list[Sample] = []
    try:
        for _, sample, share in zip(range(max(len(samples), len(_SHARES))), cycle(samples), cycle(_SHARES)):
            low, high = map(middle, map(IntervalQuadrature(problem, 30).given(sample), node.limits))
            found.append({**sample, node.bound[0]: low + share * (high - low)})
    except (CannotTellError, NotRealError):
        return []
    return found


def _agrees(node: LineIntegral, closed: sp.Expr, problem: Problem, samples: Sequence[Sample]) -> bool:
    """Whether no sample tells them apart, and most could have."""
    symbols, is_sharp = list(node.free_symbols), []
    for values in {tuple(sample[symbol] for symbol in symbols) for sample in samples}:
        at = IntervalQuadrature(problem, DIGITS).given(dict(zip(symbols, values)))
        try:
            difference = at(closed) - at(node)
        except (DivergentError, NotRealError):
            return False
        except CannotTellError:
            is_sharp.append(False)
            continue
        if sign_of(difference):
            return False
        is_sharp.append(is_finite(difference) and at.inaccuracy(node) <= ACCURACY)
    return 2 * sum(is_sharp) > len(is_sharp)


def _rounded(node: NonlocalTerm, problem: Problem) -> sp.Expr | None:
    if node.free_symbols:
        return None
    at = IntervalQuadrature(problem, 30)
    try:
        value = at(node)
    except (CannotTellError, NotRealError):
        return None
    return sp.Rational(f"{middle(value):.15g}") if is_finite(value) and at.inaccuracy(node) < 1e-11 else None


def limit(expression: sp.Expr, problem: Problem, samples: Sequence[Sample], budget: Budget) -> sp.Expr | None:
    """The value as the gap closes, if the expression is seen to approach it at every sample."""
    value = budget.attempt(lambda: sp.limit(expression, GAP, 0, "+"))
    if value is None or value.has(sp.Limit, GAP, *NO_VALUE):
        return None
    try:
        return value if all(vanishes(expression - value, problem, sample) for sample in samples) else None
    except (CannotTellError, NotRealError):
        return None


def vanishes(expression: sp.Expr, problem: Problem, sample: Sample) -> bool:
    """Whether the values fall steadily as the gap closes, or cannot be told from zero."""
    gaps = (Fraction(1, 10**power) for power in (15, 20, 26, 33, 42))
    sizes = [abs(IntervalQuadrature(problem, 500).given({**sample, GAP: gap})(expression)) for gap in gaps]
    return all(is_finite(near) and near.a <= 0.9 * far.b for far, near in pairwise(sizes))
