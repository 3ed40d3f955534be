"""Seeded families of problems, with true values that owe nothing to pdesym."""

from . import evolving, inverse, parts, spectra, steady  # noqa: F401
from .drawing import FAMILIES, write

__all__ = ["FAMILIES", "write"]
