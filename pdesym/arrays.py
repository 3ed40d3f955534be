"""The types of NumPy arrays, and the limits of their precision."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Complexes = NDArray[np.complex128]

EPSILON = float(np.finfo(float).eps)
TINY = 1e-300
"""Stands for zero in a divisor or a logarithm."""
