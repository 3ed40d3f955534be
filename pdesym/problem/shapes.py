"""Shapes: the domains and regions that are not the coordinates' own box."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Shape(ABC):
    """An immutable, hashable set in the first `dimension` space coordinates."""

    @property
    @abstractmethod
    def dimension(self) -> int: ...
