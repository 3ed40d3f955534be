"""Functions that evaluate and store themselves. Importing a kind of model lets a stored run name it."""

from pdesym.models import (
    chebyshev,
    constant,
    corrected,
    elements,
    evolving,
    mesh_trajectory,
    modules,
    perceptron,
    ranges,
    restated,
    series,
    subdomains,
    volumes,
)

__all__ = [
    "chebyshev",
    "constant",
    "corrected",
    "elements",
    "evolving",
    "mesh_trajectory",
    "modules",
    "perceptron",
    "ranges",
    "restated",
    "series",
    "subdomains",
    "volumes",
]
