"""The scale factors of an orthogonal coordinate system.

A curvilinear system has its declared directions first, then those that symmetry leaves out: (r, z) has a hoop
direction, along which nothing varies but the unit vectors turn.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

import sympy as sp

from pdesym.errors import PdesymError

SYSTEMS = ("cartesian", "polar", "cylindrical", "spherical")
ANGLES = ("theta", "phi", "varphi", "th", "angle", "θ", "φ")


@dataclass(frozen=True)
class CoordinateSystem:
    symbols: tuple[sp.Symbol, ...]
    scales: tuple[sp.Expr, ...]
    """The length of a unit step along each direction, the left-out ones included."""
    sweep: sp.Expr = sp.S.One
    """The angle that the left-out directions span."""
    handedness: int = 1

    @classmethod
    def of(cls, system: str, symbols: Sequence[sp.Symbol]) -> Self:
        symbols, count, one = tuple(symbols), len(symbols), sp.S.One
        if system == "cartesian":
            return cls(symbols, (one,) * count)
        most = 2 if system == "polar" else 3
        if not 1 <= count <= most:
            raise PdesymError(f"{system} coordinates are 1 to {most} space coordinates, with the radius first")
        r = symbols[0]
        if r.name in (*ANGLES, "z") or any(symbol.name == "r" for symbol in symbols[1:]):
            raise PdesymError(f"{system} coordinates have the radius first, but the first here is {r}")
        if system == "spherical":
            last = r * sp.sin(symbols[1]) if count > 1 else r
            return cls(symbols, (one, r, last), (4 * sp.pi, 2 * sp.pi, one)[count - 1])
        if system == "polar" or count == 1:
            return cls(symbols, (one, r, one)[:most], 2 * sp.pi if count == 1 else one)
        second, last = symbols[1].name, symbols[-1].name
        if second in ANGLES or (count == 3 and second != "z" and last not in ANGLES):
            return cls(symbols, (one, r, one))
        return cls(symbols, (one, one, r), 2 * sp.pi if count == 2 else one, handedness=-1)

    @property
    def measure(self) -> sp.Expr:
        return self.sweep * sp.Mul(*self.scales)

    def element(self, fixed: Container[sp.Symbol]) -> sp.Expr:
        """The element of volume, area or length on a place where some coordinates are held constant."""
        return self.measure / sp.Mul(*(scale for x, scale in zip(self.symbols, self.scales) if x in fixed))
