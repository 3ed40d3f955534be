"""Write the named references, or all of them, and print how far each is from its check.

Run as `python tests/accuracy/references/make.py [NAME ...]`. Eigenvalues are printed, for the spec's first line.
"""

import inspect
import sys

import numpy as np
import ordinary  # noqa: F401
import spatial  # noqa: F401
import transient  # noqa: F401
from registry import REFERENCES, store


def make(name):
    reference = REFERENCES[name]
    points = reference.points()
    values = reference.values(*points.values())
    verdict = "closed form"
    if "fine" in inspect.signature(reference.values).parameters:
        check = reference.values(*points.values(), fine=False)
        gap = max(np.linalg.norm(check[key] - value) / np.linalg.norm(value) for key, value in values.items())
        verdict = f"{gap:.1e} from its check"
    if points:
        store(f"{reference.folder}/{name}.ref.csv", points | values)
    print(f"{name}: {verdict}", "" if points else values, flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or REFERENCES:
        make(name)
