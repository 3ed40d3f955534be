"""Checks a claimed exact solution against every line of its problem."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.analysis import resets
from pdesym.analysis.branches import PIECEWISE, branches, normalised
from pdesym.analysis.charts import Chart, Point, charts
from pdesym.analysis.claims import Claim, branch_claims, judge, refutation
from pdesym.analysis.convexity import is_convex
from pdesym.analysis.definedness import conditions, unsimplified
from pdesym.analysis.floors import as_steps
from pdesym.analysis.intervals import CannotTellError, NotRealError, sign_of
from pdesym.analysis.jumps import are_all_found, crossings, jump_claims
from pdesym.analysis.proof import Budget, is_zero
from pdesym.analysis.quadrature import DivergentError
from pdesym.analysis.regularity import POLE, examine
from pdesym.analysis.report import Check, Finding, Verification
from pdesym.analysis.search import branch_and_prune, sign_at
from pdesym.analysis.splitting import split
from pdesym.analysis.structure import JetEquation, order_along
from pdesym.analysis.substitution import GAP, from_inside, put, put_ends
from pdesym.analysis.unknowns import infer
from pdesym.errors import Diagnostic, Position, SpecError
from pdesym.problem.record import Equation, Field, Place, Problem
from pdesym.rewriting import Standard, standard_form
from pdesym.rewriting.optimality import controls, with_exact_multipliers
from pdesym.symbolic.nodes import At, NonlocalTerm, pointwise

FEW = 6


def verify(problem: Problem, seconds: float = 5.0) -> Verification:
    """A verdict on each equation and condition. The attempts at proof take about `seconds` in all, at most."""
    return _Verifier(problem, Budget(seconds), proves=True, literally=True).report()


def refute(problem: Problem, literally: bool = False) -> Verification:
    """The quick numerical half of `verify`: it tries no proof, so a line that it does not refute is `undecided`.

    With `literally` it reads the spec again, as `verify` does, to find the roots and logarithms that cancel.
    """
    return _Verifier(problem, Budget(1.0), proves=False, literally=literally).report()


class _Verifier:
    def __init__(self, problem: Problem, budget: Budget, proves: bool, literally: bool) -> None:
        self.standard = standard_form(problem)
        problem = self.standard.literal
        self.problem = problem = with_exact_multipliers(problem) if proves and controls(problem) else problem
        self.budget, self.proves, self.literally = budget, proves, literally
        self.proofs = budget if proves else Budget(0)
        self.few = FEW if proves else FEW // 2
        self.exact = {definition.name: definition for definition in problem.exact}
        self.fields = [field for field in problem.fields if field.name in self.exact]
        self.solution = {field.function: _real(self.exact[field.name].expression) for field in self.fields}
        self.values = {u.symbol: given.expression for u in problem.unknowns if (given := self.exact.get(u.symbol.name))}
        self.zeros: list[tuple[sp.Expr, Point]] = []
        self.judged: dict[tuple[sp.Expr, sp.Expr | None], Finding] = {}

    def report(self) -> Verification:
        problem = self.problem
        if not problem.exact:
            first = problem.fields[0]
            fix = f"add a line such as `exact {first.part_of or first.name} = ...`"
            raise SpecError(Diagnostic(first.position, "this spec gives no exact solution", fix))
        checks = self._checks()
        notes = ["the data are not compared with the exact solution"] if problem.data else []
        if problem.is_eigenproblem:
            notes.append("this checks for an eigenpair, not that it is the lowest")
        return Verification(checks, {symbol.name: value for symbol, value in self.values.items()}, tuple(notes))

    def _checks(self) -> tuple[Check, ...]:
        findings: dict[Position, list[Finding]] = {}
        self._infer_unknowns()
        for field in self.fields:
            findings.setdefault(self.exact[field.name].position, []).append(self._examine(field))
        if self.problem.is_eigenproblem and set(self.solution.values()) == {0}:
            findings[self.problem.exact[0].position] = [Finding("refuted", reason="zero is not an eigenfunction")]
        for u in self.problem.unknowns:
            if (
                (value := self.values.get(u.symbol)) is not None
                and value.is_comparable
                and not u.low <= value <= u.high
            ):
                findings[u.position] = [Finding("refuted", reason="{} is outside the range", culprit=value)]
        for equation in self.problem.equations:
            findings.setdefault(equation.position, []).append(self._finding(equation))
        for position, found in self._undefined() if self.literally else ():
            findings.setdefault(position, []).append(found)
        for meaning, equation in self._periodicity():
            found = self._finding(equation)
            if found.verdict != "proved":
                findings.setdefault(equation.position, []).append(replace(found, reason=found.reason or meaning))
        for position, found in (
            *self._optimum(),
            *(resets.findings(self.problem, self.solution) if self.problem.events else ()),
        ):
            findings.setdefault(position, []).append(found)
        lines: dict[int, tuple[Position, list[Finding]]] = {}
        for position, own in findings.items():
            lines.setdefault(position.line, (position, []))[1].extend(own)
        return tuple(
            Check.of(position, self._as_stated(Finding.worst(own))) for _, (position, own) in sorted(lines.items())
        )

    def _optimum(self) -> Iterator[tuple[Position, Finding]]:
        """The optimality system has the objective's place, so its own findings add to this."""
        if (goal := (problem := self.standard.literal).optimisation) and not controls(problem):
            yield goal.position, Finding("undecided", reason="only `solve` tells whether these values are the best")
        elif goal and not is_convex(problem):
            yield (
                goal.position,
                Finding("undecided", reason="it is not known to be convex, so a stationary point may be no optimum"),
            )

    def _as_stated(self, finding: Finding) -> Finding:
        """With the witness in the spec's own coordinates, and without a residual in others."""
        if not (maps := self.standard.change.maps):
            return finding
        at = {x: value for x in self.problem.symbols if (value := (finding.witness or {}).get(x.name)) is not None}
        forward = {
            x.name: put(own.forward, self.values).xreplace(self.solution).subs(at) for x, own in maps.items() if x in at
        }
        witness = {name: forward.get(name, sp.S(value)) for name, value in (finding.witness or {}).items()}
        return replace(
            finding,
            residual=sp.S.Zero,
            witness={k: float(v) for k, v in witness.items() if v.is_comparable and v.is_finite},
        )

    def _infer_unknowns(self) -> None:
        guesses = {u.symbol: u.guess for u in self.problem.unknowns if u.symbol not in self.values}
        if guesses:
            claims: list[Claim] = []
            try:
                for equation in self.problem.equations:
                    residual = self._residual(equation)
                    if residual.has(*guesses) and not residual.has(AppliedUndef):
                        claims += branch_claims(residual, self.problem, equation.place, FEW + len(guesses))
                self.values |= infer(self.problem, claims, guesses, self.budget)
            except CannotTellError:
                return  # The lines that hold an unknown are then undecided.
        self.solution = {function: put(expression, self.values) for function, expression in self.solution.items()}

    @cached_property
    def _has_point_source(self) -> bool:
        """Whether a delta sits on a point of a plane, or in a condition. The solution then has a pole by right."""
        loaded = (e for e in self.problem.equations if e.residual.has(sp.DiracDelta))
        return any(_multiplies_deltas(e.residual) or not e.place.is_interior for e in loaded)

    def _examine(self, field: Field) -> Finding:
        (chart,), _ = charts(self.problem, Place(inside=field.region))
        try:
            solution = split(as_steps(self.solution[field.function], self.problem), self.problem)
            found = examine(solution, chart, chart.points(self.few), self.proofs)
        except (CannotTellError, NotRealError) as error:
            return Finding("undecided", reason=str(error))
        self.solution[field.function] = found.expression
        self.zeros += found.zeros
        if found.finding.reason == POLE and self._has_point_source:
            return replace(found.finding, verdict="undecided", reason=f"{POLE}, which a point source may account for")
        if found.finding.reason == POLE and any(c.is_infinite for c in self.problem.coordinates):
            return replace(found.finding, verdict="undecided", reason=f"{POLE}, or grows without bound")
        return found.finding

    def _undefined(self) -> Iterator[tuple[Position, Finding]]:
        """Parts of a line that have no value at the solution, although they cancel from its residual."""
        literal = Standard(unsimplified(self.standard.stated), self.standard.parameters).literal
        lines = [(e.position, sp.Tuple(e.lhs, e.rhs), e.place) for e in literal.equations]
        regions = {field.name: field.region for field in self.fields}
        lines += [(d.position, d.expression, Place(inside=regions[d.name])) for d in literal.exact if d.name in regions]
        positions = {e.position for e in self.problem.equations} | {d.position for d in self.problem.exact}
        for position, expression, place in (line for line in lines if line[0] in positions):
            for part, excess in conditions(expression):
                with suppress(CannotTellError, NotRealError):
                    if found := self._exceeded(Equation(excess, sp.S.Zero, place), part):
                        yield position, found

    def _exceeded(self, condition: Equation, part: sp.Expr) -> Finding | None:
        residual, place = _with_predicate(self._residual(condition), condition.place)
        if residual.has(AppliedUndef, *(unknown.symbol for unknown in self.problem.unknowns)):
            return None
        for claim in branch_claims(residual, self.problem, place, self.few) if residual != 0 else ():
            if not isinstance(part, NonlocalTerm):
                if found := refutation(claim):
                    return Finding("refuted", witness=found.witness, reason="{} has no real value", culprit=part)
            elif claim.points and not claim.is_limit:
                try:
                    claim.chart.at(claim.points[0])(claim.expression)
                except DivergentError as error:
                    return Finding("undecided", claim.expression, reason=str(error))
        return None

    def _periodicity(self) -> Iterator[tuple[str, Equation]]:
        """A periodic field and its derivatives below the order of its equations agree at the two ends."""
        for field in (field for field in self.fields if field.periodic):
            pdes = [JetEquation(equation) for equation in self.problem.equations if equation.place.is_interior]
            for c in (c for c in self.problem.coordinates if c.symbol in field.periodic):
                for order in range(max(order_along(pdes, field.name, c.symbol), 1)):
                    value = field.function.diff(c.symbol, order)
                    low, high = (At(value, sp.Tuple(c.symbol), sp.Tuple(end)) for end in (c.low, c.high))
                    name = f"{field.name}_{c.name * order}" if order else field.name
                    equation = Equation(low, high, Place(inside=field.region), self.exact[field.name].position)
                    yield f"{name} must be periodic in {c.name}", equation

    def _residual(self, equation: Equation) -> sp.Expr:
        """Data take their value on the place itself; the solution is approached from the side."""
        fixed = equation.place.fixed

        def on_place(node: sp.Expr) -> sp.Expr:
            if isinstance(node, sp.Derivative | NonlocalTerm) or not node.has(*PIECEWISE):
                return node
            if node.has(AppliedUndef) or not isinstance(node, sp.Expr):
                return node.func(*map(on_place, node.args))
            value = put_ends(node, fixed, self.problem)
            return node if value.has(GAP) else value

        residual = _real(on_place(equation.residual) if fixed else equation.residual)
        residual = split(as_steps(put(residual, self.values).xreplace(self.solution), self.problem), self.problem)
        return from_inside(residual, fixed, self.problem)

    def _finding(self, equation: Equation) -> Finding:
        found = []
        try:
            for item in self._claims(equation):
                found.append(item if isinstance(item, Finding) else self._judge(item))
                if found[-1].verdict == "refuted":
                    break
        except (CannotTellError, NotRealError) as error:
            found.append(Finding("undecided", reason=str(error)))
        return Finding.worst(found)

    def _judge(self, claim: Claim) -> Finding:
        if not self.proves:
            return refutation(claim) or Finding("undecided")
        if claim.surface is None:
            return judge(claim, self.budget)
        # The same interface is met at many points, and one attempt at proof does for all.
        key = claim.expression, claim.surface
        if key not in self.judged or refutation(claim):
            self.judged[key] = judge(claim, self.budget)
        return self.judged[key]

    def _claims(self, equation: Equation) -> Iterator[Claim | Finding]:
        """All that must vanish for the equation to hold, and the limits on what can be concluded from that."""
        residual, place = self._residual(equation), equation.place
        missing = sorted(f.name for f in residual.atoms(AppliedUndef))
        missing += [u.symbol.name for u in self.problem.unknowns if residual.has(u.symbol)]
        if missing:
            raise CannotTellError(f"there is no exact value for {', '.join(missing)}")
        residual, place = _with_predicate(residual, place)
        found, is_whole = charts(self.problem, place)
        for chart in found:
            parts = branches(residual, chart, chart.points(self.few))
            yield from (Claim.on(part, chart) for part in parts)
            if not is_whole and not all(is_zero(part.expression, self.proofs) for part in parts):
                yield Finding("numerical", reason="only some of the surface's many pieces were checked")
            interfaces = []
            if place.is_interior and residual.has(sp.Derivative, sp.DiracDelta):
                interfaces = crossings(parts, chart) if len(parts) > 1 else []
                is_smooth = not any(node.has(*PIECEWISE) for node in residual.atoms(sp.Derivative, sp.DiracDelta))
                jumps = [
                    pair
                    for pair in ([] if is_smooth else interfaces) + self.zeros
                    if not _is_reset(self.problem, pair[0])
                ]
                yield from jump_claims(residual, chart, jumps)
                if len(parts) > 1 and not is_smooth and not are_all_found(parts, chart, interfaces):
                    yield Finding("numerical", reason="the interfaces between branches were found by a search")
            yield from _unmatched_deltas(residual, chart, interfaces)


def _is_reset(problem: Problem, surface: sp.Expr) -> bool:
    """A jump at one time is judged with the events."""
    return bool(problem.events) and surface.free_symbols == {problem.symbols[len(problem.space)]}


def _with_predicate(residual: sp.Expr, place: Place) -> tuple[sp.Expr, Place]:
    """As a branch, a predicate gets points however small it is."""
    if place.predicate is sp.true or place.predicate.has(sp.Eq):
        return residual, place
    return sp.Piecewise((residual, place.predicate), (0, True)), replace(place, predicate=sp.true)


def _unmatched_deltas(residual: sp.Expr, chart: Chart, interfaces: list[tuple[sp.Expr, Point]]) -> Iterator[Finding]:
    """A delta that no interface accounts for leaves the line open."""
    outside = pointwise(residual)
    for delta in outside.atoms(sp.DiracDelta):
        inner = chart.restrict(delta.args[0])
        is_met = any(function == normalised(inner)[0] or not sign_at(inner, chart, at) for function, at in interfaces)
        if _multiplies_deltas(outside) or not (is_met or _has_no_zero(inner, chart)):
            yield Finding("undecided", delta, reason="a delta is checked only on a surface that cuts the domain in two")


def _has_no_zero(function: sp.Expr, chart: Chart) -> bool:
    return not branch_and_prune(chart, [], lambda at: bool(sign_of(at(function))), function)


def _multiplies_deltas(expression: sp.Expr) -> bool:
    return any(sum(factor.has(sp.DiracDelta) for factor in node.args) > 1 for node in expression.atoms(sp.Mul))


def _real(expression: sp.Expr) -> sp.Expr:
    """Write real and imaginary parts without the imaginary unit."""
    return expression.replace(lambda n: isinstance(n, sp.re | sp.im | sp.Abs) and n.has(sp.I), sp.expand_complex)
