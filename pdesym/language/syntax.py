"""From a statement to its syntax tree, by the grammar in grammars/pde.lark."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from pdesym.errors import Position, SpecError
from pdesym.language import limits
from pdesym.language.diagnostics import Errors, Mistake, suggestion
from pdesym.language.text import Statement, statements
from pdesym.resources import shipped

KEYWORDS = {
    "space": "space x in [0, 1]",
    "time": "time t in [0, 1]",
    "param": "param mu in [1, 2]",
    "field": "field u, v",
    "complex": "complex field psi",
    "coordinates": "coordinates cylindrical",
    "shape": "shape hole = disk([0, 0], 0.1)",
    "let": "let k = 0.1",
    "unknown": "unknown nu = 0.5",
    "exact": "exact u = sin(x)",
    "guess": "guess u = sin(x)",
    "output": "output heat = integral(u_n on boundary)",
    "manufacture": "manufacture f",
    "eigenvalue": "eigenvalue E",
    "periodic": "periodic x",
    "data": 'data "probes.csv"',
    "option": "option tol = 1e-6",
    "stage": "stage decompose(x = [0])",
    "when": "when T > 25: heater = 0",
    "units": "units SI",
    **{f"{stem}i{s}e": f"{stem}i{s}e integral(u^2)" for stem in ("minim", "maxim") for s in "sz"},
    **{f"regulari{s}e": f"regulari{s}e grad(k)" for s in "sz"},
}
SOFT = ("guess", *list(KEYWORDS)[list(KEYWORDS).index("when") :])
"""The keywords that a spec may take for names."""
RESERVED = ("in", "on", "if", "then", "else", "and", "or", "not")
FIXES = {
    "if": "put brackets round it: (if x < 0 then a else b)",
    "|": "write abs(...)",
    "√": "write sqrt(...)",
    "∂": "write a derivative as u_x or diff(u, x), and the domain's edge as `on boundary`",
    "∫": "write integral(...)",
    ":": "a colon belongs to an event, as in: when T > 25: heater = 0",
    "\ufffd": "write it in plain characters, such as x^n or 1/2",
    "\\": "this is not LaTeX: write sin(pi*x), a/b",
    ";": "write one statement a line",
    ",": "a decimal is written 0.5; write one equation a line, and join its places with `or`, as in: on x = 0 or x = 1",
    "'": 'a file name takes double quotes: "probes.csv"',
    ".": 'a file name takes double quotes, as in "probes.csv", and a function takes no prefix such as np.',
    "%": "a comment starts with #",
    "!": "there is no factorial: write the number",
    "\N{COMBINING DOT ABOVE}": "write a time derivative as u_t or u'",
    **dict.fromkeys("{}", "use round brackets, and none in a subscript: u_xx"),
}


@dataclass(frozen=True, eq=False)
class Node:
    """A rule (lower case) or a token (upper case) of the grammar, with the span that it covers."""

    kind: str
    children: tuple["Node", ...]
    statement: Statement = field(repr=False)
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.statement.text[self.start : self.end]

    @property
    def position(self) -> Position:
        return self.statement.position(self.start, self.end)

    @property
    def only(self) -> "Node":
        """The atom that this node consists of, or else the node itself."""
        return self.children[0] if self.kind == "juxtaposition" and len(self.children) == 1 else self

    @property
    def unbracketed(self) -> "Node":
        node = self
        while node.only.kind == "group" and len(node.only.children) == 1:
            node = node.only.children[0]
        return node

    @property
    def word(self) -> str:
        """The bare name that this node consists of, or nothing."""
        return self.only.text if self.only.kind == "NAME" else ""

    @property
    def assignment(self) -> tuple["Node", "Node"] | None:
        """The two sides of `name = value`."""
        parts = self.children
        if self.kind == "comparison" and len(parts) == 3 and parts[1].text in ("=", "==") and parts[0].word:
            return parts[0], parts[2]
        return None

    def through(self, last: "Node") -> "Node":
        return Node("span", (), self.statement, self.start, last.end)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def error(self, message: str, fix: str = "") -> SpecError:
        return Mistake(message, fix).at(self.position)


@cache
def _parser() -> Lark:
    """The parse tables are kept beside this module's bytecode, if that can be written. Lark renews stale ones."""
    tables = Path(cache_from_source(__file__)).with_suffix(".tables")
    with suppress(OSError):
        tables.parent.mkdir(exist_ok=True)
    grammar = (shipped("grammars") / "pde.lark").read_text("utf-8")
    starts = ["statement", "equation", "argument", "setting", "call"]
    return Lark(grammar, parser="lalr", start=starts, propagate_positions=True, cache=str(tables))


def parse_statements(text: str, file: str, errors: Errors) -> list[Node]:
    """The statements that parse. Past a broken declaration nothing more can be told, so that raises."""
    nodes: list[Node] = []
    names: set[str] = set()
    sound = True
    found = list(statements(text, file, errors))
    for statement in found[limits.STATEMENTS :][:1]:
        message = f"this spec is too large: the limit is {limits.STATEMENTS:,} statements"
        raise Mistake(message).at(statement.position(0, 1))
    for statement in sorted(found, key=_may_start_with_name):
        word = re.split(r"\W", statement.text, maxsplit=1)[0]
        is_equation = _may_start_with_name(statement) and not names.isdisjoint((word, word.lower()))
        try:
            nodes.append(node := _parse(statement, "equation" if is_equation else "statement"))
            names.update(_named(node))
        except SpecError as error:
            errors.add(error)
            sound = sound and not re.match(r"\w+\s+[^\W\d]", statement.text)
    shapes = {name for node in nodes if node.kind == "shape" for name in _named(node)}
    for node in list(nodes):
        if stray := _stray_dot(node, shapes):
            errors.add(stray)
            nodes.remove(node)
            sound = sound and node.kind == "equation"
    if not sound or any(_first_word(error.position.text) in KEYWORDS for error in errors.found):
        errors.raise_any()
    return sorted(nodes, key=lambda node: node.statement.origins[0])


def _stray_dot(statement: Node, shapes: Container[str]) -> SpecError | None:
    """Only a shape has groups."""
    for node in statement.walk():
        if node.kind == "part" and node.children[0].text not in shapes:
            dot = node.children[1].start
            return Mistake("unexpected '.'", FIXES["."]).at(node.statement.position(dot, dot + 1))
    return None


def _may_start_with_name(statement: Statement) -> bool:
    """Where a spec declares the name `guess`, the line `guess u = 1` is an equation, as `k u = 1` is."""
    return _first_word(statement.text) not in KEYWORDS.keys() - {*SOFT}


def _named(statement: Node) -> Iterator[str]:
    """The names that a statement declares or is about."""
    heads = [node for node in statement.walk() if node.kind == "head"]
    return (child.text for node in (statement, *heads) for child in node.children if child.kind == "NAME")


def parse_fragment(text: str, file: str, start: str, shapes: Container[str] = ()) -> Node:
    """Parse text that comes from outside a spec, such as the value of a command-line flag."""
    errors = Errors()
    found = list(statements(text, file, errors))
    errors.raise_any()
    if len(found) != 1:
        raise Mistake("expected one line of text").at(Position(file))
    if stray := _stray_dot(node := _parse(found[0], start), shapes):
        raise stray
    return node


def _parse(statement: Statement, start: str) -> Node:
    try:
        node = _convert(_parser().parse(statement.text, start=start), statement)
    except UnexpectedInput as error:
        raise _explain(error, statement, start) from None
    if node.kind == "equation":
        sides = node.children[0]
        is_misspelt = start == "statement" and _misspelt_keyword(statement.text) and len(node.children) > 1
        if sides.kind != "comparison" or is_misspelt:
            fix = _example(statement.text) or "to continue a line, end the one before in an operator, or use brackets"
            raise node.error("expected an equation with =, or a declaration", fix)
    return node


def _convert(tree: Tree[Token] | Token, statement: Statement) -> Node:
    if isinstance(tree, Token):
        if tree.type in ("NAME", "SUPERSCRIPT") and len(tree) > limits.NAME_CHARACTERS:
            position = statement.position(tree.start_pos or 0, tree.end_pos or 0)
            raise Mistake(f"this word is too long: the limit is {limits.NAME_CHARACTERS} characters").at(position)
        return Node(tree.type, (), statement, tree.start_pos or 0, tree.end_pos or 0)
    children = tuple(_convert(child, statement) for child in tree.children)
    return Node(str(tree.data), children, statement, tree.meta.start_pos, tree.meta.end_pos)


def _first_word(text: str) -> str:
    return re.split(r"\W", text.strip(), maxsplit=1)[0].lower()


def _misspelt_keyword(text: str) -> str:
    """The keyword that a line of the form `word name ...` was meant to start with."""
    word = _first_word(text)
    return suggestion(word, KEYWORDS) if len(word) > 3 and re.match(r"\w+\s+[\w\"]", text) else ""


def _example(text: str) -> str:
    word = _first_word(text)
    return f"for example: {KEYWORDS[word]}" if word in KEYWORDS else _misspelt_keyword(text)


def _explain(error: UnexpectedInput, statement: Statement, start: str) -> SpecError:
    text = statement.text
    fix = _example(text) if start == "statement" else ""
    if start in ("setting", "call"):
        fix = "for example: " + KEYWORDS["option" if start == "setting" else "stage"].split(" ", 1)[1]
    if isinstance(error, UnexpectedToken) and "_ELSE" in error.accepts:
        fix = "an `if` needs an `else`, so that it has a value in every case"
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return Mistake("unexpected end of the line", fix).at(statement.position(len(text) - 1, len(text)))
    index = error.pos_in_stream or 0
    found = str(error.token) if isinstance(error, UnexpectedToken) else text[index]
    found = "." if isinstance(error, UnexpectedToken) and error.token.type == "MEMBER" else found
    position = statement.position(index, index + len(found))
    shown = position.text[position.column - 1 : position.column - 1 + position.length]
    message = f"unexpected {shown[:40]!r}"
    if found.lower() in RESERVED and isinstance(error, UnexpectedToken) and "NAME" in error.expected:
        message += ", a reserved word"
    return Mistake(message, FIXES.get(found.lower(), fix) if found != "," else fix or FIXES[","]).at(position)
