"""What a spec declares. Statements come in any order, so each meaning is worked out when it is first needed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import sympy as sp

from pdesym.errors import Diagnostic, SpecError
from pdesym.geometry.coordinates import SYSTEMS
from pdesym.language import limits, tensors
from pdesym.language.diagnostics import Errors, Mistake, located, suggestion
from pdesym.language.frame import Frame
from pdesym.language.syntax import Node
from pdesym.language.tensors import Value
from pdesym.problem.record import Equation
from pdesym.symbolic.units import Unit

T = TypeVar("T")

COORDINATES = ("space", "time", "param")
FIELDS = ("field", "complex")
INFINITY = "inf", "infinity", "oo", "∞"
KINDS = {
    "space": "a coordinate",
    "time": "a coordinate",
    "param": "a param",
    "field": "a field",
    "shape": "a shape",
    "complex": "a complex field",
    "part": "a part of a complex field",
    "let": "a let",
    "unknown": "an unknown",
    "complex_unknown": "a complex unknown",
    "eigenvalue": "an eigenvalue",
    "imaginary": "the imaginary part of an eigenvalue",
    "manufacture": "a manufactured source",
    "output": "an output",
}


@dataclass(frozen=True)
class Declaration:
    kind: str
    name: str
    node: Node
    parameters: tuple[str, ...] | None = None
    body: Node | None = None
    """What follows `=` or `in`."""
    bounds: Node | None = None


def symbol(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


def parameters_of(head: Node) -> tuple[str, ...] | None:
    if len(head.children) < 2:
        return None
    group = head.children[1]
    names = tuple(child.word for child in group.children)
    if not names or not all(names) or len(set(names)) < len(names):
        raise group.error("expected a list of different names in these brackets", "as in u(x, t)")
    return names


class Scope(ABC):
    def __init__(self, statements: Sequence[Node], folder: Path | None, files: Mapping[str, bytes] | None) -> None:
        self.statements, self.folder, self.offered = statements, folder, files
        self.declared: dict[str, Declaration] = {}
        self.local: Mapping[str, Value] = {}
        """The arguments of the function, and the variables of the integrals, now being evaluated."""
        self.function: Declaration | None = None
        self.integrating: frozenset[sp.Symbol] = frozenset()
        self.files: dict[str, bytes] = {}
        self.legacy_files = self.has_quantities = False
        self.used: set[str] = set()
        self.notes: list[Diagnostic] = []
        self.sources: dict[str, sp.Expr] = {}
        self.joined: set[tuple[str, sp.Symbol]] = set()
        """Each field with each coordinate whose ends are joined for it, and so are no boundary."""
        self.equations: list[Equation] = []
        self._repeats = 0
        self._known: dict[Hashable, Any] = {}
        self._pending: dict[Hashable, str] = {}

    @abstractmethod
    def value(self, node: Node) -> Value:
        """What an expression stands for."""

    @abstractmethod
    def condition(self, node: Node) -> sp.Basic:
        """What an inequality, or several joined by `and`, `or` and `not`, stands for."""

    @abstractmethod
    def meaning(self, declaration: Declaration) -> Value:
        """What a declared name stands for."""

    @abstractmethod
    def call(self, declaration: Declaration, arguments: Sequence[Value]) -> Value:
        """The body of a `let` function, with these values for its parameters."""

    def declare(self, errors: Errors) -> None:
        for statement in self.statements:
            with errors.caught(statement.position):
                for declaration in _declarations(statement):
                    self._add(declaration)
        for real in self.named("eigenvalue") if self.named("complex") else ():
            with errors.caught(real.node.position):
                self._add(Declaration("imaginary", f"{real.name}_im", real.node))

    def _add(self, new: Declaration) -> None:
        if old := self.declared.get(new.name):
            where = f"as {KINDS[old.kind]} on line {old.node.position.line}"
            raise new.node.error(f"{new.name} is already declared, {where}", "choose another name")
        if new.kind in ("time", "eigenvalue") and (others := self.named(new.kind)):
            raise new.node.error(f"a spec has at most one {new.kind}, and {others[0].name} is declared already")
        if new.kind in COORDINATES and len(self.named(*COORDINATES)) == limits.COORDINATES:
            raise new.node.error(f"too many coordinates: the limit is {limits.COORDINATES}")
        self.declared[new.name] = new
        for part in ("re", "im") if new.kind == "complex" else ():
            self._add(Declaration("part", f"{new.name}_{part}", new.node, new.parameters, new.body))
        for part in ("re", "im") if new.kind == "complex_unknown" else ():
            self._add(Declaration("unknown", f"{new.name}_{part}", new.node))

    def named(self, *kinds: str) -> list[Declaration]:
        return [declaration for declaration in self.declared.values() if declaration.kind in kinds]

    def kind(self, name: str) -> str:
        return "local" if name in self.local else self.declared[name].kind if name in self.declared else ""

    def is_word(self, node: Node, word: str) -> bool:
        """Whether a node is a word of the language, such as `boundary`, that the spec has not taken for itself."""
        return node.word.lower() == word and node.word not in self.declared

    def lines(self, kind: str) -> list[Node]:
        return [statement for statement in self.statements if statement.kind == kind]

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return tuple(symbol(declaration.name) for kind in COORDINATES for declaration in self.named(kind))

    @cached_property
    def space(self) -> tuple[sp.Symbol, ...]:
        return tuple(symbol(declaration.name) for declaration in self.named("space"))

    @cached_property
    def system(self) -> Any:
        nodes = [line.children[0] for line in self.lines("coordinates")]
        if len(nodes) > 1:
            raise nodes[1].error(f"the coordinate system is already given, on line {nodes[0].position.line}")
        if nodes and nodes[0].text.lower() not in SYSTEMS:
            fix = suggestion(nodes[0].text, SYSTEMS) or f"the systems are {', '.join(SYSTEMS)}"
            raise nodes[0].error(f"unknown coordinate system {nodes[0].text}", fix)
        return nodes[0].text.lower() if nodes else "cartesian"

    @cached_property
    def frame(self) -> Frame:
        with located((self.lines("coordinates") or self.statements)[0].position):
            return Frame.of(self.system, self.space)

    def once(self, key: Hashable, name: str, node: Node, compute: Callable[[], T]) -> T:
        """Work a thing out once, outside any function or integral, and refuse one that needs itself."""
        if key in self._pending:
            circle = [*list(self._pending.values())[list(self._pending).index(key) :], name]
            raise node.error(f"{name} is defined through itself, which is circular: {' -> '.join(circle)}")
        if key not in self._known:
            self._pending[key] = name
            try:
                with located(node.position), self.binding({}, None):
                    self._known[key] = compute()
            except SpecError as error:
                self._known[key] = error
            finally:
                del self._pending[key]
        result: T = self._known[key]
        if isinstance(result, SpecError):
            raise result
        return result

    def repeat(self, times: int = 1) -> None:
        """Count each reading of the body of a function or sum, so that a short spec cannot ask for endless work."""
        self._repeats += times
        if self._repeats > limits.REPEATS:
            raise Mistake(f"this spec is too large: the limit is {limits.REPEATS:,} different calls and terms of sums")

    def is_pending(self, key: Hashable) -> bool:
        return key in self._pending

    def forget_values(self) -> None:
        """Values depend on the sources and on what is periodic, so they are worked out again when those are found."""
        self._repeats = 0
        self._known = {key: known for key, known in self._known.items() if not isinstance(key, tuple)}

    @contextmanager
    def binding(self, local: Mapping[str, Value], function: Declaration | None) -> Iterator[None]:
        outer = self.local, self.function
        self.local, self.function = local, function
        try:
            yield
        finally:
            self.local, self.function = outer

    def scalar(self, node: Node) -> sp.Expr:
        with located(node.position):
            return tensors.scalar(self.value(node))

    def quantity(self, value: sp.Expr, unit: Unit) -> sp.Expr:
        self.has_quantities = True
        return unit.factor * value + unit.offset

    def alike(self, terms: Sequence[tuple[Node | str, Value]]) -> None:  # noqa: B027
        """These have one dimension. Only the check of units cares."""

    @cached_property
    def is_in_si(self) -> bool:
        for word in (line.children[0] for line in self.lines("units") if line.children[0].text.upper() != "SI"):
            raise word.error(f"unknown system of units {word.text}", "write: units SI")
        nodes = (node for statement in self.statements for node in statement.walk())
        return bool(self.lines("units")) or any(map(self.is_unit, nodes))

    def is_unit(self, node: Node) -> bool:
        """Whether a number carries a unit, or a list holds a word that is nothing else in the spec."""
        if node.kind == "NUMBER":
            return node.text.endswith("]")
        before = node.statement.text[: node.start].rstrip()[-1:]
        is_postfix = node.kind == "list" and len(node.children) == 1 and (before.isalnum() or before in (")", "]"))
        return is_postfix and any(part.kind == "NAME" and part.text not in self._words for part in node.walk())

    @cached_property
    def _words(self) -> set[str]:
        """The names that a spec declares, or binds as a parameter or the index of a sum."""
        groups = (node for statement in self.statements for node in statement.walk() if node.kind == "group")
        return {*self.declared, *(child.word for group in groups for child in group.children)}

    def take_domain_of(self, other: "Scope") -> None:
        """To read the same statements again, without working out the shapes anew."""
        self.declared, self.joined, self.legacy_files = other.declared, other.joined, other.legacy_files
        self._known = {key: known for key, known in other._known.items() if not isinstance(key, tuple)}

    def plain(self, value: sp.Expr, coordinate: sp.Symbol | None = None) -> sp.Expr:
        """Without the marks of its dimension, which only the check of units leaves. It may be a coordinate's value."""
        return value

    def extended(self, node: Node) -> sp.Expr:
        """A scalar, or `inf` or `-inf` by itself."""
        *signs, word = node.unbracketed.children if node.unbracketed.kind == "signed" else (node.unbracketed,)
        if any(self.is_word(word, name) for name in INFINITY):
            return sp.oo * (-1) ** sum(sign.text == "-" for sign in signs)
        return self.scalar(node)

    def constant(self, node: Node) -> sp.Expr:
        value = self.plain(self.scalar(node))
        if not value.is_number or not value.evalf().is_Number:
            raise node.error(f"expected a real constant, but {node.text} is not one")
        return value

    def shown(self, path: str) -> str:
        """The name of a file in a message: one that opens from the working folder."""
        return str((self.folder or Path()) / path)

    def read(self, node: Node) -> tuple[str, bytes]:
        """The path in a quoted name, and the file's contents."""
        if node.only.kind != "STRING":
            raise node.error("expected a file name in double quotes")
        path = node.only.text[1:-1]
        if path not in self.files:
            with located(node.position):
                if self.offered is None:
                    self.files[path] = read_file(Path(self.shown(path)), limits.FILE_BYTES)
                elif path in self.offered:
                    self.files[path] = self.offered[path]
                else:
                    raise Mistake(f"the file {path} is not among those given", suggestion(path, self.offered))
        return path, self.files[path]


def read_file(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            near = suggestion(path.name, (other.name for other in path.parent.glob("*")))
            raise Mistake(f"cannot read {path}: " + ("it is not a file" if path.exists() else "no such file"), near)
        if path.stat().st_size > limit:
            raise Mistake(f"{path} is too large: the limit is {limit:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise Mistake(f"cannot read {path}: {error.strerror}") from None


def _declarations(statement: Node) -> Iterator[Declaration]:
    kind = statement.kind
    if kind in (*COORDINATES, *FIELDS):
        members = statement.children[0].children
        if len(members) > limits.NAMES_A_LINE:
            raise statement.error(f"this line declares too many names: the limit is {limits.NAMES_A_LINE}")
        for index, member in enumerate(members):
            head = member.children[0]
            name = head.children[0]
            body = next((later.children[1] for later in members[index:] if len(later.children) > 1), None)
            if kind in COORDINATES and (body is None or len(head.children) > 1):
                raise head.error(f"expected a range after {name.text}", f"as in: {kind} {name.text} in [0, 1]")
            yield Declaration(kind, name.text, name, parameters_of(head), body)
    elif kind in ("unknown", "complex_unknown"):
        for head, *parts in (item.children for item in statement.children[0].children):
            if len(head.children) > 1:
                raise head.error("an unknown takes no arguments", "an unknown function is declared by `field`")
            bounds = parts[-1].children[0] if parts[-1].kind == "bounds" else None
            yield Declaration(
                kind, head.children[0].text, head.children[0], None, parts[1] if parts[1:] else None, bounds
            )
    elif kind in ("let", "shape", "output", "manufacture", "eigenvalue"):
        for item in statement.children if kind in ("manufacture", "eigenvalue") else statement.children[0].children:
            if item.kind == "NAME":
                yield Declaration(kind, item.text, item)
                continue
            head, _, body = item.children
            if kind != "let" and len(head.children) > 1:
                raise head.error(f"{KINDS[kind]} takes no arguments")
            yield Declaration(kind, head.children[0].text, head.children[0], parameters_of(head), body)
