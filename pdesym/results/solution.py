"""What a solve gives back: a run that can also store and export itself."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pdesym.language import parse, parse_source, to_spec
from pdesym.problem.record import Problem
from pdesym.results import export, folder, storage
from pdesym.results.grids import GridLike
from pdesym.results.run import Run

if TYPE_CHECKING:
    import xarray


class Solution(Run):
    def save(self, path: str | Path, *, overwrite: bool = False, pictures: bool = True) -> None:
        """Store the run in a new or empty folder, or with `overwrite` in place of an earlier run."""
        with folder.claim(Path(path), overwrite) as claimed:
            storage.write(replace(self, problem=_with_true_source(self.problem)), claimed)
            for failure in storage.write_pictures(self, claimed) if pictures else ():
                warnings.warn(failure, stacklevel=2)

    def to_xarray(self, grid: GridLike = None, *, mode: int = 0) -> "xarray.Dataset":
        """The fields on a grid, with NaN outside the domain."""
        return export.to_xarray(self, grid, mode=mode)


def load_run(path: str | Path, *, network: object = None) -> Solution:
    """Open a stored run on the CPU, wherever it was solved and wherever it has been moved.

    A run of your own module stores only its weights, so it needs a `network` of the form that `solve` was given.
    """
    return Solution(**vars(storage.read(Path(path), network)))


def _with_true_source(problem: Problem) -> Problem:
    """A run stores its problem as text, and a Problem that was built or changed in Python may not match its own."""
    source = problem.source
    if source.text and parse_source(source) == problem:
        return problem
    return parse(to_spec(problem), name=source.name, files=source.files)
