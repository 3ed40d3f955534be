"""What in a spec must agree in dimension, and the units that follow from that."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import sympy as sp

from pdesym.language import assignments, calculus, domain, objectives, ranges
from pdesym.language.diagnostics import Errors
from pdesym.language.dimensions import BASIS, LENGTH, Checker, Mark
from pdesym.language.expressions import components
from pdesym.language.scope import COORDINATES, Declaration, Scope, symbol
from pdesym.language.syntax import Node
from pdesym.language.tensors import Value
from pdesym.problem.record import OBJECTIVE, Problem
from pdesym.symbolic.units import Dimension, Unit

Terms = list[tuple[Node | str, Value]]


def checked(scope: Scope, problem: Problem, errors: Errors) -> Checker:
    checker = Checker(scope)
    for node, terms in _constraints(checker, problem):
        with errors.caught(node.position):
            checker.alike(found := terms())
            for label, value in found:
                if isinstance(label, Node) and node.kind in ("equation", "definition", "comparison"):
                    checker.require_one_zero(label, value)
    errors.raise_any()
    return checker


def infer(scope: Scope, problem: Problem, errors: Errors) -> dict[str, str]:
    """The SI unit of each name whose dimension is determined, and is not that of a pure number."""
    checker = checked(scope, problem, errors)
    named = {name: checker.variable(name) for name in (d.name for d in scope.named(*COORDINATES, *assignments.SOUGHT))}
    for output in scope.named("output"):
        parts = components(checker, output.name, checker.meaning(output), "_{}")
        named |= {name: checker.dimension(part) for name, part in parts.items()}
    for line in objectives.lines(scope):
        named.setdefault(OBJECTIVE, checker.dimension(checker.scalar(line.children[0])))
    return {name: unit for name, dimension in named.items() if (unit := checker.name(dimension))}


def _constraints(scope: Checker, problem: Problem) -> Iterator[tuple[Node, Callable[[], Terms]]]:
    """Each is a list of values of one dimension. Those that fix a field's come before the equations that use it."""

    def values(*nodes: Node) -> Terms:
        return [(node, scope.value(node)) for node in nodes]

    def declared(d: Declaration, marked: Sequence[sp.Expr]) -> Terms:
        """A bare number may stand beside one with a unit only if it is zero."""
        is_bare = not any(value.has(Mark) or value.free_symbols for value in marked)
        scope.bare |= {symbol(d.name)} if is_bare else set()
        parts = [part for part in calculus.parts(scope.meaning(d)) if part != 0]
        return [(d.name, part) for part in parts] + [("a value given for it", v) for v in marked if not is_bare]

    def ranged(d: Declaration) -> Terms:
        assert d.body
        if d.kind == "space" and domain.is_shape(scope, d.body):
            scope.bare.add(symbol(d.name))
            return [(d.name, symbol(d.name)), ("a shape", Mark(BASIS.index(LENGTH)))]
        members = [other for other in scope.named(*COORDINATES) if other.body is d.body]
        return declared(d, ranges.ends(scope, ranges.nodes(d.body, len(members))[members.index(d)]))

    def guessed(d: Declaration) -> Terms:
        return declared(
            d, [*([scope.scalar(d.body)] if d.body else ()), *(ranges.ends(scope, d.bounds) if d.bounds else ())]
        )

    def line(node: Node) -> Terms:
        for test in (part for qualifier in node.children[1:] for part in qualifier.walk() if part.kind == "comparison"):
            if not test.assignment or test.children[2].only.kind != "list":  # As in box(x = [0, 1]).
                scope.compared(test.children[::2])
        return values(*node.children[0].children[::2])

    def column(name: str, dimension: Dimension, path: str) -> Terms:
        return [
            (name, scope.meaning(scope.declared[name])),
            (f"its column in {path}", scope.quantity(sp.S.One, Unit(sp.S.One, sp.S.Zero, dimension))),
        ]

    yield from ((d.node, partial(ranged, d)) for d in scope.named(*COORDINATES))
    yield from ((d.node, partial(guessed, d)) for d in scope.named("unknown", "complex_unknown"))
    for d in scope.named("complex"):
        yield d.node, partial(declared, d, ())
    for node, data in zip((child for line in scope.lines("data") for child in line.children), problem.data):
        yield from ((node, partial(column, *pair, data.path)) for pair in data.dimensions.items())
    interior = {e.position for e in problem.equations if e.place.is_interior}
    yield from (
        (node, partial(line, node)) for node in sorted(scope.lines("equation"), key=lambda n: n.position in interior)
    )
    for test, *changes in (event.children for event in scope.lines("when")):
        yield test, partial(lambda node: [(node, sp.Piecewise((1, scope.condition(node)), (2, True)))], test)
        yield from ((change, partial(values, *change.children[::2])) for change in changes)
    for node in (
        item for word in ("exact", "guess") for listed in scope.lines(word) for item in listed.children[0].children
    ):
        head, _, body = node.children
        yield (
            node,
            partial(lambda h, b: [(h, scope.meaning(scope.declared[h.children[0].text])), *values(b)], head, body),
        )
    bodies = [d.body for d in scope.named("output") if d.body]
    bodies += [
        node for s in scope.statements if s.kind in ("minimise", "maximise", "regularise") for node in s.children
    ]
    yield from ((node, partial(values, node)) for node in bodies)
