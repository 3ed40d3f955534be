"""Which cells to refine."""

import numpy as np

from pdesym.arrays import Array, Flags

BULK = 0.97
"""A large share, since a solve costs more than a few cells too many."""


def bulk(indicators: Array, share: float = BULK) -> Flags:
    """Dörfler's marking: the fewest cells that hold this share of the squared error, and any that tie with them."""
    descending = np.sort(indicators)[::-1]
    sums = np.cumsum(descending**2)
    return np.asarray(
        indicators >= (1 - 1e-2) * descending[np.searchsorted(sums, share * sums[-1]).clip(max=len(sums) - 1)]
    )
