"""The `decompose` stage: subdomains, and the interface terms of DDC-PINNs, section 3."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from pdesym.problem.interfaces import jump
from pdesym.problem.record import Problem
from pdesym.problem.terms import Interface, Term
from pdesym.solver.plan import Plan
from pdesym.solver.settings import WIDTHS, Rule, list_of, number, one_of
from pdesym.stages.base import Stage

PRESETS = {"derived": (), "xpinn": (4, 5), "idpinn": (5, 7, 8), "ddpinn": (4, 5, 6, 7, 8, 9)}
"""The interface terms of each preset, by the number of their weight."""
WEIGHED_ROLES = {"interior": 0, "boundary": 1, "flux": 1, "initial": 2, "velocity": 2}
MOST_SUBDOMAINS = 1024


def weighed(terms: list[Term], weights: Sequence[float]) -> list[Term]:
    """The first three weights, put on the interior, boundary and initial terms."""
    return [replace(t, weight=weights[WEIGHED_ROLES[t.role]]) if t.role in WEIGHED_ROLES else t for t in terms]


def interface_residuals(problem: Problem, x: sp.Symbol) -> dict[int, list[sp.Expr]]:
    """Terms 4 to 9 on a cut along x. F is an interior residual, and grad is over every coordinate."""
    fields = [f.function for f in problem.fields]
    residuals = [e.residual for e in problem.equations if e.place.is_interior]

    def grad(quantities: list[sp.Expr]) -> list[sp.Expr]:
        return [sp.Derivative(q, y, evaluate=False) for q in quantities for y in problem.symbols]

    def jumps(quantities: list[sp.Expr]) -> list[sp.Expr]:
        return [jump(q, x) for q in quantities]

    def each_side(quantities: list[sp.Expr]) -> list[sp.Expr]:
        return [side for q in quantities for side in (q, q - jump(q, x))]

    return {
        4: jumps(residuals),
        5: [gap / 2 for gap in jumps(fields)],
        6: each_side(grad(residuals)),
        7: jumps(grad(fields)),
        8: jumps(grad(residuals)),
        9: each_side(residuals),
    }


class Decompose(Stage):
    """`decompose(x = [0], y = [0.5], interface = ddpinn, weights = [...], hidden = [[50, 50], [60, 60]])`"""

    name = "decompose"
    rank = 10

    def rules(self, problem: Problem) -> Mapping[str, Rule]:
        cuts = {c.name: list_of(number(float(c.low), float(c.high)), MOST_SUBDOMAINS) for c in problem.coordinates}
        named = {"interface": one_of(*PRESETS), "weights": list_of(number(0, 1e12), 9)}
        return named | {"hidden": list_of(WIDTHS, MOST_SUBDOMAINS)} | cuts

    def _cuts(self, problem: Problem) -> dict[int, tuple[float, ...]]:
        given = {axis: self.arguments.get(c.name, ()) for axis, c in enumerate(problem.coordinates)}
        inner = {axis: tuple(sorted(set(cuts) - set(problem.bounds[:, axis]))) for axis, cuts in given.items()}
        return {axis: cuts for axis, cuts in inner.items() if cuts}

    def require(self, problem: Problem) -> None:
        count = math.prod(len(cuts) + 1 for cuts in self._cuts(problem).values())
        first = problem.coordinates[0]
        if count == 1:
            self.refuse(
                "decompose has no cut inside the domain",
                f"as in decompose({first.name} = [{(first.low + first.high) / 2}])",
            )
        if count > MOST_SUBDOMAINS:
            self.refuse(f"these cuts make {count:,} subdomains", f"the limit is {MOST_SUBDOMAINS:,}")
        if len(self.arguments.get("weights", range(9))) != 9:
            self.refuse("there must be nine weights", "interior, boundary, initial, then the six interface terms")
        if len(self.arguments.get("hidden", range(count))) != count:
            self.refuse(
                f"hidden needs a list of widths for each of the {count} subdomains",
                "as in hidden = [[20, 20], [30, 30]]",
            )
        if PRESETS[self.arguments.get("interface", "derived")] and any(f.region for f in problem.fields):
            self.refuse("the papers' interface terms need every field on the whole domain", "leave out `interface`")

    def configure(self, plan: Plan) -> None:
        problem, preset = plan.problem, self.arguments.get("interface", "derived")
        weights, natural = self.arguments.get("weights", (1.0,) * 9), dict(plan.cuts)
        plan.subdomains, plan.hidden = self._cuts(problem), self.arguments.get("hidden", ())
        plan.warm_start = preset == "idpinn"
        plan.terms = weighed(plan.terms, weights)
        if PRESETS[preset] and plan.settings.protocol:
            plan.terms = [t for t in plan.terms if not t.interface or t.interface.periodic]
        position = next(e.position for e in problem.equations if e.place.is_interior)
        for axis, cuts in plan.subdomains.items():
            plan.cuts[axis] = (*natural[axis], *cuts)
            # Where the data jump, the presets' terms are false.
            near = 1e-9 * float(problem.bounds[1, axis] - problem.bounds[0, axis])
            smooth = tuple(c for c in cuts if plan.settings.protocol or all(abs(c - n) > near for n in natural[axis]))
            if PRESETS[preset] and smooth:
                residuals = interface_residuals(problem, problem.symbols[axis])
                rows, factors = zip(*((r, weights[n - 1]) for n in PRESETS[preset] for r in residuals[n]))
                plan.terms.append(
                    Term(rows, (position,) * len(rows), "interface", interface=Interface(axis, smooth), weight=factors)
                )
                plan.direction = None if plan.direction and plan.direction.axis == axis else plan.direction
