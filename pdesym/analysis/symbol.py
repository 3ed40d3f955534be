"""The symbol of a square system: how many conditions it takes along an axis, and whether that is certain."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp

from pdesym.analysis.sampling import Values, generic_value
from pdesym.analysis.structure import Equations
from pdesym.arrays import Array, Complexes

MOST_FIELDS = 10
STATES = (1.0, 0.0, -1.0, 1e3, -1e3)
"""Sizes of the fields at which a coefficient that depends on them is tried."""


class PrincipalSymbol:
    """As many equations as fields. The degree of its symbol's determinant in a wave number counts its modes."""

    def __init__(self, eqs: Equations, fields: Sequence[str]) -> None:
        self.eqs, self.fields = eqs, fields

    def _orders(self, axes: Sequence[sp.Symbol]) -> list[dict[int, int]]:
        """For each equation, the order along the axes of each field that it holds, by the field's number."""
        rows: list[dict[int, int]] = [{} for _ in self.eqs]
        for row, eq in zip(rows, self.eqs):
            for jet in eq.jets:
                column = self.fields.index(jet.field)
                row[column] = max(row.get(column, 0), sum(x in axes for x in jet.variables))
        return rows

    def degree(self, axes: Sequence[sp.Symbol]) -> int:
        """The degree, unless leading terms cancel. -1 if the equations cannot be paired with the fields."""
        best = {0: 0}
        for row in self._orders(axes):
            extended: dict[int, int] = {}
            for used, total in best.items():
                for column, order in row.items():
                    if not used >> column & 1:
                        extended[used | 1 << column] = max(extended.get(used | 1 << column, 0), total + order)
            best = extended
        return max(best.values(), default=-1)

    def leading(self, direction: Mapping[sp.Symbol, float], values: Values, level: float) -> Complexes:
        """The coefficient of that degree, for waves along a direction. Zero where its terms cancel."""
        count = len(next(iter(values.values())))
        zero = np.zeros(count, dtype=complex)
        # By the set of fields used so far: the degree, its coefficient, and the size of the terms summed for it.
        best = {0: (0, zero + 1, np.ones(count))}
        for eq, row in zip(self.eqs, self._orders(list(direction))):
            entries = dict.fromkeys(row, zero)
            for jet in eq.jets:
                column = self.fields.index(jet.field)
                if sum(x in direction for x in jet.variables) == row[column]:
                    wave = np.prod([1j * direction.get(x, 0.7 + sum(x.name.encode()) % 17 / 19) for x in jet.variables])
                    entries[column] = entries[column] + wave * generic_value(eq.coefficient(jet.symbol), values, level)
            extended: dict[int, tuple[int, Complexes, Array]] = {}
            for used, (total, value, size) in best.items():
                for column in (column for column in row if not used >> column & 1):
                    term = (-1) ** (used >> column).bit_count() * value * entries[column]
                    new = total + row[column], term, size * np.abs(entries[column])
                    old = extended.get(used | 1 << column, (-1, zero, zero.real))
                    both = (new[0], old[1] + new[1], old[2] + new[2])
                    extended[used | 1 << column] = both if old[0] == new[0] else new if new[0] > old[0] else old
            best = extended
        ((_, value, size),) = best.values()
        return np.where(np.abs(value) > 1e-9 * size, value, 0)

    def is_regular(self, directions: Sequence[Mapping[sp.Symbol, float]], values: Values, any_state: bool) -> bool:
        """Whether all coefficients are finite at the points, and the leading one keeps away from zero.

        Points that follow one another should be neighbours, so that a zero which only touches shows as a dip.
        """
        with np.errstate(all="ignore"):
            states = STATES if any_state else STATES[:1]
            leads = np.array([self.leading(direction, values, level) for direction in directions for level in states])
            others = [generic_value(eq.coefficient(jet.symbol), values) for eq in self.eqs for jet in eq.jets]
            # A coefficient such as exp(u) overflows or underflows at a large state, which says nothing of its sign.
            is_large = np.tile(np.abs(states) > 1, len(directions))[:, None]
            leads = np.where(is_large & ((leads == 0) | ~np.isfinite(leads)), leads[0], leads)
            sizes = np.abs(leads)
            dips = 3 * sizes[:, 3:-3] < np.minimum(sizes[:, :-6], sizes[:, 6:])
            keeps_sign = (leads / sizes * np.conj(leads[0, 0] / sizes[0, 0])).real > 0.5
            return bool(np.isfinite(others).all() and keeps_sign.all() and not dips.any())
