"""`max(T)` and `min(T)`: over space and time, over a part, or `in space` at each time."""

from dataclasses import replace

import sympy as sp

from pdesym.language import calculus, domain, tensors, where
from pdesym.language.diagnostics import Mistake
from pdesym.language.field_usage import fields_in, require_defined
from pdesym.language.normals import with_normal
from pdesym.language.scope import Scope
from pdesym.language.syntax import Node
from pdesym.symbolic.nodes import Extremum, Opaque, normal


def extremum(scope: Scope, word: str, node: Node) -> sp.Expr:
    inner, *qualifiers = node.children if node.kind == "qualified" else (node,)
    others = [q for q in qualifiers if not (q.kind == "inside" and scope.is_word(q.children[0], "space"))]
    if tensors.shape(body := scope.value(inner)) or body.has(sp.I):
        raise inner.error(f"{word} takes a real number at each point", f"write {word}(abs(...)), or pick a component")
    problem, selection = domain.geometry(scope), where.Selection(scope, fields_in(scope, body))
    places = list(dict.fromkeys(filter(None, map(selection.resolved, selection.qualified(others)))))
    if not places:
        raise Mistake(f"this {word} selects no point of the domain")
    found, searched = [], problem.spacetime if others == qualifiers else problem.space
    for place in places:
        require_defined(scope, body, place)
        own = with_normal(scope, body, place)
        varies = own.free_symbols | place.predicate.free_symbols | place.fixed.keys()
        is_spatial = any(x in varies or normal(x) in varies for x in scope.space)
        bound = sp.Tuple(*(c.symbol for c in searched if (is_spatial if c.role == "space" else c.symbol in varies)))
        elsewhere = {x: at for x, at in place.fixed.items() if x not in bound}
        if not place.predicate.free_symbols <= {*bound}:
            raise Mistake(f"the place of this {word} is narrowed by a coordinate that it does not run over")
        place = replace(place, fixed_coordinates=tuple(pair for pair in place.fixed_coordinates if pair[0] in bound))
        value = Extremum(own, bound, Opaque(place), own if word == "max" else -own, bound) if bound else own
        found.append(calculus.at(value, elsewhere))
    return (sp.Max if word == "max" else sp.Min)(*found, evaluate=False) if found[1:] else found[0]
