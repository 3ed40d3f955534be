"""From the statements of a spec to its Problem."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pdesym.errors import Diagnostic, Position
from pdesym.language import (
    domain,
    equations,
    events,
    exact,
    files,
    guesses,
    histories,
    names,
    objectives,
    periodic,
    range_checks,
    settings,
    unit_checks,
    unknowns,
)
from pdesym.language.diagnostics import Errors, Mistake, suggestion
from pdesym.language.expressions import Interpreter, components
from pdesym.language.normals import own_normals
from pdesym.language.scope import COORDINATES, FIELDS, KINDS, Declaration, Scope
from pdesym.language.syntax import Node, parse_fragment, parse_statements
from pdesym.problem.record import Definition, Equation, Problem, Source
from pdesym.symbolic.nodes import normal

T = TypeVar("T")


def lower(source: Source, folder: Path | None, offered: Mapping[str, bytes] | None) -> tuple[Problem, Scope]:
    errors = Errors()
    scope = Interpreter(parse_statements(source.text, source.name, errors), folder, offered)
    scope.legacy_files = source.legacy_files
    _declare(scope, source, errors)
    _manufacture(scope, errors)
    periodicity = _equations(scope, errors)

    def each(nodes: Iterable[Node], read: Callable[[Node], Iterable[T]]) -> tuple[T, ...]:
        found: list[T] = []
        for node in nodes:
            with errors.caught(node.position):
                found += read(node)
        return tuple(found)

    def declared(*kinds: str) -> list[Node]:
        return [declaration.node for declaration in scope.named(*kinds)]

    def listed(kind: str) -> list[Node]:
        return [child for line in scope.lines(kind) for child in line.children]

    each(declared(*KINDS), lambda node: _check_declaration(scope, scope.declared[node.text]))
    problem = replace(
        domain.geometry(scope),
        fields=tuple(
            replace(field, periodic=tuple(x for x in scope.symbols if (field.name, x) in periodicity.periodic))
            for field in domain.fields(scope).values()
        ),
        equations=tuple(periodicity.equations),
        unknowns=each(dict.fromkeys(declared("unknown", "eigenvalue")), lambda node: unknowns.lower(scope, node)),
        data=each(listed("data"), lambda node: [files.observations(scope, node)]),
        exact=each(scope.lines("exact")[:1], lambda _: _exact(scope, errors)),
        guesses=each(scope.lines("guess")[:1], lambda _: guesses.lower(scope, errors)),
        sources=each(declared("manufacture"), lambda node: _definitions(scope, node)),
        outputs=each(declared("output"), lambda node: _outputs(scope, node)),
        options=each(listed("option"), lambda node: [settings.single_option(scope, node)]),
        stages=each(listed("stage"), lambda node: [settings.stage(scope, node)]),
        histories=each(histories.lines(scope)[:1], lambda _: histories.lower(scope, errors)),
        events=each(scope.lines("when"), lambda node: [events.lower(scope, node)]),
        optimisation=next(iter(each(objectives.lines(scope), lambda node: [objectives.lower(scope, node)])), None),
        penalties=each(listed("regularise"), lambda node: objectives.penalties(scope, node)),
    )
    range_checks.check(problem, errors)
    errors.raise_any()
    units = unit_checks.infer(scope, problem, errors) if scope.has_quantities else {}
    problem = replace(problem, is_in_si=scope.is_in_si, units=units)
    notes = [*periodicity.notes, *scope.notes, *guesses.lookalikes(scope), *_unused(scope)]
    notes.sort(key=lambda note: note.position.line)
    return replace(problem, notes=tuple(notes), source=replace(source, files=scope.files)), scope


def _declare(scope: Scope, source: Source, errors: Errors) -> None:
    """Read the declarations and the domain. Nothing else has a meaning without them, so an error here ends the run."""
    before = len(errors.found)
    scope.declare(errors)
    first = scope.statements[0].position if scope.statements else Position(source.name)
    for kinds, example in ((COORDINATES[:2], "space x in [0, 1]"), (FIELDS, "field u")):
        if not scope.named(*kinds) and not errors.found:
            what = "field" if kinds == FIELDS else "space or time coordinate"
            errors.add(Mistake(f"this spec declares no {what}", f"add a line such as: {example}").at(first))
    if len(errors.found) > before or not scope.named(*COORDINATES[:2]) or not scope.named(*FIELDS):
        errors.raise_any()
    for name, text in source.constants.items():
        with errors.caught(Position(f"--set {name}")):
            _replace_constant(scope, name, text)
    with errors.caught(first):
        domain.geometry(scope)
        domain.fields(scope)
        scope.joined = periodic.declared(scope)
    if len(errors.found) > before:
        errors.raise_any()
    if not scope.lines("equation") and not errors.found:
        raise scope.named(*FIELDS)[0].node.error("this spec has no equation", "add one, such as: u_xx = 1")


def _replace_constant(scope: Scope, name: str, text: str) -> None:
    lets = [declaration.name for declaration in scope.named("let")]
    if name not in lets:
        kind = scope.kind(name)
        what = f"{name} is {KINDS[kind]}, not a let" if kind else f"there is no let named {name}"
        raise Mistake(what, suggestion(name, lets) or f"the spec's lets are: {', '.join(lets) or 'none'}")
    scope.declared[name] = replace(scope.declared[name], body=parse_fragment(text, f"--set {name}", "argument"))


def _in_range(scope: Scope) -> list[Node]:
    """The equations that are no history."""
    return [node for node in scope.lines("equation") if node not in histories.lines(scope)]


def _manufacture(scope: Scope, errors: Errors) -> None:
    if all(declaration.body for declaration in scope.named("manufacture")):
        return
    residuals = []
    for node in _in_range(scope):
        with errors.caught(node.position):
            residuals += [(node, residual) for residual in equations.residuals(scope, node)]
    errors.raise_any()
    exact.manufacture(scope, residuals, errors)
    errors.raise_any()
    scope.forget_values()


def _equations(scope: Scope, errors: Errors) -> periodic.Periodicity:
    """Lower every line. `on boundary` depends on what is periodic, so a newly found period takes a second pass."""

    def is_rest(node: Node) -> bool:
        return any(scope.is_word(part, "rest") for part in node.walk())

    def lower_lines(report: Errors) -> periodic.Periodicity:
        scope.equations = []
        last: list[Equation] = []
        for node in sorted(_in_range(scope), key=is_rest):
            with report.caught(node.position):
                (last if is_rest(node) else scope.equations).extend(equations.lower(scope, node))
        return periodic.infer(scope, sorted([*scope.equations, *last], key=lambda e: e.position.line))

    for declaration in scope.named("let"):  # In the order of the file, a long chain of lets needs no deep recursion.
        if not declaration.parameters:
            with errors.caught(declaration.node.position):
                scope.meaning(declaration)
    found = lower_lines(errors)
    if found.joined != scope.joined and not errors.found:
        scope.joined = found.joined
        scope.forget_values()
        found = lower_lines(errors)
    return found


def _check_declaration(scope: Scope, declaration: Declaration) -> tuple[()]:
    if declaration.kind == "shape":
        domain.named_shape(scope, declaration)
    if found := names.as_derivative(scope, declaration.name):
        raise Mistake(f"{declaration.name} is also a derivative of {found[0]}", "choose another name")
    return ()


def _exact(scope: Scope, errors: Errors) -> list[Definition]:
    found = []
    for name, node in exact.claims(scope).items():
        with errors.caught(node.position):
            found.append(Definition(name, exact.solution(scope, name), node.position))
    return found


def _definitions(scope: Scope, node: Node) -> list[Definition]:
    parts = components(scope, node.text, scope.meaning(scope.declared[node.text]), "_{}")
    return [Definition(name, part, node.position) for name, part in parts.items()]


def _outputs(scope: Scope, node: Node) -> list[Definition]:
    outputs = [replace(d, expression=own_normals(scope, d.expression)) for d in _definitions(scope, node)]
    for output in outputs:
        equations.check_derivatives(scope, output.expression)
        free = output.expression.free_symbols
        loose = [x for x in (*scope.symbols, *map(normal, scope.space)) if x in free]
        if loose[1:] or {*loose} - {*scope.symbols[len(scope.space) :]}:
            fix = "take it at a point, as in u(0.5, 1), or integrate it, as in integral(u on t = 1)"
            what = "one number, or a curve over time or one param"
            raise Mistake(f"an output is {what}, but {node.text} depends on {' and '.join(map(str, loose[:2]))}", fix)
    return outputs


def _unused(scope: Scope) -> list[Diagnostic]:
    kinds = ("let", "shape", "unknown", "eigenvalue", *FIELDS)
    unused = {d.node: d for d in scope.named(*kinds) if d.node.text not in scope.used}.values()
    return [
        Diagnostic(d.node.position, f"{d.node.text} is declared but never used", severity="warning") for d in unused
    ]
