"""A problem's names, for reading further expressions in them."""

from contextlib import suppress
from functools import cached_property

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.errors import SpecError
from pdesym.language import equations, lowering, tensors, unit_checks
from pdesym.language.diagnostics import Errors, Mistake, located
from pdesym.language.dimensions import Checker
from pdesym.language.expressions import components
from pdesym.language.normals import own_normals
from pdesym.language.printing import to_spec
from pdesym.language.syntax import Node, parse_fragment
from pdesym.problem.record import Problem, Source
from pdesym.symbolic.nodes import normal


class Vocabulary:
    def __init__(self, problem: Problem) -> None:
        source = problem.source if problem.source.text else Source(to_spec(problem))
        self.problem, self.scope = lowering.lower(source, None, source.files)

    def components(self, text: str) -> dict[str, sp.Expr]:
        """The real scalar ones, by column name."""
        scope, node = self.scope, self._parsed(text)
        with located(node.position):
            parts = components(scope, node.text, scope.value(node), "[{}]")
            parts = {name: own_normals(scope, part) for name, part in parts.items()}
            for part in parts.values():
                equations.check_derivatives(scope, part)
                if not part.free_symbols.isdisjoint(map(normal, scope.space)):
                    raise Mistake("the normal is defined only on a boundary", "write the derivative, as in u_x")
            return parts

    def spelling(self, text: str) -> str:
        """What the names of its components start with."""
        return self._parsed(text).text

    def unit(self, text: str) -> str:
        """Empty unless the spec has units, and all components have the same."""
        with suppress(SpecError):
            if checker := self._checker:
                parts = [part for part in tensors.entries(checker.value(self._parsed(text))) if part != 0]
                names = {checker.name(checker.dimension(part)) for part in parts}
                return (names.pop() or "") if len(names) == 1 else ""
        return ""

    def tensors(self) -> list[str]:
        """The `let` names of vectors and matrices that hold a field, and no normal."""
        plain, normals = [d for d in self.scope.named("let") if not d.parameters], [*map(normal, self.scope.space)]
        values = ((d.name, self.scope.meaning(d)) for d in plain)
        whole = (
            (name, sp.Tuple(*tensors.entries(value))) for name, value in values if 0 < len(tensors.shape(value)) < 3
        )
        return [name for name, entries in whole if entries.has(AppliedUndef) and not entries.has(*normals)]

    @cached_property
    def _checker(self) -> Checker | None:
        return unit_checks.checked(self.scope, self.problem, Errors()) if self.scope.has_quantities else None

    def _parsed(self, text: str) -> Node:
        return parse_fragment(text, "--expr", "argument", [shape.name for shape in self.scope.named("shape")])
