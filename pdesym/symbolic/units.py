"""Units as exact factors to SI, read by pint; and a name for each dimension."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import product
from tokenize import TokenError
from typing import Any

import sympy as sp

from pdesym.errors import PdesymError

BASES = {
    "kg": "mass",
    "m": "length",
    "s": "time",
    "K": "temperature",
    "A": "current",
    "mol": "substance",
    "cd": "luminosity",
}
Dimension = tuple[sp.Rational, ...]
"""The exponent of each of the bases."""
DERIVED = {
    "N": (1, 1, -2, 0, 0),
    "Pa": (1, -1, -2, 0, 0),
    "J": (1, 2, -2, 0, 0),
    "W": (1, 2, -3, 0, 0),
    "V": (1, 2, -3, 0, -1),
    "C": (0, 0, 1, 0, 1),
    "T": (1, 0, -2, 0, -1),
    "ohm": (1, 2, -3, 0, -2),
    "S": (-1, -2, 3, 0, 2),
    "F": (-1, -2, 4, 0, 2),
    "H": (1, 2, -2, 0, -2),
}
LONGEST = 100
_POWER = r"(?:\^|\*\*)\s*(?:-?\d{1,2}(?:\.\d{1,3})?|\(\s*-?\d{1,2}\s*(?:/\s*\d{1,2}\s*)?\))|⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]{1,2}"
_PLAIN = rf"(?:\s*\(*\s*(?:(?:[^\W\d⁰¹²³⁴⁵⁶⁷⁸⁹]|[°%])+(?:2O)?|1)(?:{_POWER})?(?:\s*\)(?:{_POWER})?)*\s*[*/·]?)++"


class UnitError(PdesymError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}; {fix}")
        self.message, self.fix = message, fix


@dataclass(frozen=True)
class Unit:
    """A value in it is `factor * value + offset` in SI."""

    factor: sp.Expr
    offset: sp.Expr
    dimension: Dimension


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(non_int_type=Fraction)


@cache
def unit(text: str) -> Unit:
    """Degrees Celsius and Fahrenheit have their offset by themselves, and are differences within another unit."""
    text, example = text.strip(), "write it as in [mm], [W/(m*K)], [m/s^2] or [degC]"
    if len(text) > LONGEST or not re.fullmatch(_PLAIN, text):
        raise UnitError(f"{text[:LONGEST]} cannot be read as a unit", example)
    if re.search(r"/\s*[^\s*·/()]+(?:\s*[*·]|\s+[^\s/)^*])", re.sub(_POWER, "", text)):
        raise UnitError(f"the unit {text} can be read two ways", "put brackets round what divides, as in [W/(m*K)]")
    from pint import PintError

    registry = _registry()
    try:
        parsed = registry.parse_units(text)
        zero, one = (registry.Quantity(Fraction(n), parsed).to_base_units().magnitude for n in (0, 1))
    except (PintError, ArithmeticError, AssertionError, SyntaxError, TypeError, ValueError, TokenError) as error:
        raise UnitError(f"unknown unit {next(iter(getattr(error, 'unit_names', ())), text)}", example) from None
    powers = dict(parsed.dimensionality)
    dimension = tuple(sp.Rational(str(powers.pop(f"[{name}]", 0))) for name in BASES.values())
    is_logarithmic = zero != 0 and dimension != tuple(int(base == "K") for base in BASES)
    if powers or is_logarithmic:
        raise UnitError(f"{text} is no multiple of an SI unit", example)
    return Unit(_exact(Fraction(one - zero)), sp.Rational(Fraction(zero)), dimension)


def is_unit(text: str) -> bool:
    """A dash stands for none. What starts as a number is not looked up, which spares loading the units."""
    if text == "-" or re.match(r"[-+−.]|\d(?!/)", text):
        return text == "-"
    try:
        unit(text)
    except UnitError:
        return False
    return True


def _exact(factor: Fraction) -> sp.Expr:
    """pint holds pi to 50 digits. A degree must be just pi/180, for a full turn to be one."""
    for power in (0, 1, -1):
        near = Fraction(str((sp.Rational(factor) / sp.pi**power).evalf(45))).limit_denominator(10**9)
        if abs(sp.Rational(near) * sp.pi**power / sp.Rational(factor) - 1).evalf(50) < 1e-40:
            return sp.Rational(near) * sp.pi**power
    return sp.Rational(factor)


def name_of(dimension: Dimension) -> str:
    """The shortest in SI, with at most one derived unit. Empty for a pure number."""

    def spelled(name: str, sign: int) -> dict[str, sp.Rational]:
        own = (*DERIVED.get(name, ()), *[0] * len(BASES))
        powers = {name: sp.Integer(sign * bool(name))} | {b: p - sign * q for b, p, q in zip(BASES, dimension, own)}
        return {symbol: power for symbol, power in powers.items() if power}

    def length(powers: dict[str, sp.Rational]) -> float:
        """A derived unit seldom stands beside a second or a kilogram."""
        is_derived = not powers.keys().isdisjoint(DERIVED)
        return float(sum(2 + abs(p) + is_derived * {"s": 2.5, "kg": 1.5}.get(s, 0) for s, p in powers.items()))

    best = min((spelled(name, sign) for sign, name in product((1, -1), ("", *DERIVED))), key=length)
    above, below = (
        [
            s if abs(p) == 1 else f"{s}^{abs(p)}" if p.is_Integer else f"{s}^({abs(p)})"
            for s, p in best.items()
            if p * sign > 0
        ]
        for sign in (1, -1)
    )
    divisor = f"({'*'.join(below)})" if below[1:] else "".join(below)
    return f"{'*'.join(above) or '1'}/{divisor}" if below else "*".join(above)
