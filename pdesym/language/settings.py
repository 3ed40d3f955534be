"""`option` and `stage` lines. Their names mean something only to the solver, so only their values are read here."""

from pdesym.language import names, tensors
from pdesym.language.scope import Scope
from pdesym.language.syntax import Node
from pdesym.problem.record import Option, StageCall, Value


def option(scope: Scope, node: Node) -> Option:
    name, _, value = node.children
    return Option(_name(name), _value(scope, value), node.position)


def single_option(scope: Scope, node: Node) -> Option:
    """An option of a spec, which no earlier line may have set."""
    given = (other for line in scope.lines("option") for other in line.children)
    first = next(other for other in given if _name(other.children[0]) == _name(node.children[0]))
    if first is not node:
        raise node.error(f"this option is already set, on line {first.position.line}", "keep one of the two")
    return option(scope, node)


def stage(scope: Scope, node: Node) -> StageCall:
    name, *groups = node.children
    arguments: dict[str, Value] = {}
    for argument in (argument for group in groups for argument in group.children):
        if not argument.assignment:
            raise argument.error("a stage's arguments are named", "as in decompose(x = [0]) or corrector(dt = 0.001)")
        key, value = argument.assignment
        if key.word in arguments:
            raise key.error(f"{key.word} is given twice")
        arguments[key.word] = _value(scope, value)
    return StageCall(_name(name), tuple(arguments.items()), node.position)


def _name(node: Node) -> str:
    return "_".join(part.text for part in node.children[::2])


def _value(scope: Scope, node: Node) -> Value:
    atom = node.only
    if atom.kind == "STRING":
        return atom.text[1:-1]
    if atom.kind == "list" or (atom.kind == "group" and len(atom.children) != 1):
        return tuple(_value(scope, item) for item in atom.children)
    words = [part.word for part in node.children[::2]] if node.kind == "sum" and " " not in node.text else [node.word]
    if all(words) and scope.kind(words[0]) != "let" and words[0] not in names.CONSTANTS:
        return {"true": True, "false": False}.get(node.text.lower(), node.text)
    return _numbers(node, scope.value(node))


def _numbers(node: Node, value: tensors.Value) -> Value:
    if tensors.shape(value):
        return tuple(_numbers(node, row) for row in value)
    if not value.is_number or not value.evalf().is_Number:
        raise node.error("expected a number, a word or a list of them")
    return int(value) if value.is_Integer else float(value)
