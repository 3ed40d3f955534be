"""Which fields an expression holds, and where they are defined."""

from collections.abc import Iterable

import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.geometry.shapes import Shape
from pdesym.language import domain
from pdesym.language.diagnostics import Mistake
from pdesym.language.domain import geometry
from pdesym.language.scope import Scope
from pdesym.problem.places import covers, scattered
from pdesym.problem.record import Field, Place
from pdesym.symbolic.nodes import At, outside_nonlocal_terms


def fields_in(scope: Scope, expression: sp.Basic, restricted: bool = False) -> list[Field]:
    """The fields that stand bare in an expression, and if asked also those taken at a place."""
    names = {field.name for field in outside_nonlocal_terms(expression, AppliedUndef)}
    for value in outside_nonlocal_terms(expression, At) if restricted else ():
        names |= {field.name for field in fields_in(scope, value.body, restricted)}
    return [field for field in domain.fields(scope).values() if field.name in names]


def regions_of(fields: Iterable[Field]) -> list[Shape]:
    return list(dict.fromkeys(field.region for field in fields if field.region))


def require_defined(scope: Scope, expression: sp.Basic, place: Place) -> None:
    """Refuse a place that reaches beyond the region of a field that stands bare in the expression."""
    for field in fields_in(scope, expression):
        if field.region not in (None, place.inside, place.surface, *place.on):
            x = scattered(geometry(scope), place, 256)
            if not covers(geometry(scope), Place(inside=field.region), x).all():
                fix = "keep the line within its region; where two regions meet, write: on a & b"
                raise Mistake(f"{field.name} is not defined everywhere on this place", fix)
