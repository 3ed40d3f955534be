"""An eigenvalue problem: a search for the lowest modes, and then the refinement of a steady problem."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Self

from pdesym.methods.collocation.comparison import compared
from pdesym.methods.collocation.fitting import Fit
from pdesym.methods.collocation.least_squares import LeastSquares
from pdesym.methods.collocation.refinement import first_target
from pdesym.methods.collocation.sparse import refiner_for
from pdesym.methods.collocation.spectrum.eigenpairs import EigenFitter
from pdesym.methods.collocation.spectrum.search import search
from pdesym.methods.collocation.start import first_guess, first_mesh
from pdesym.methods.collocation.steady import Steady
from pdesym.models.base import Model
from pdesym.models.chebyshev import Chebyshev
from pdesym.solver.context import Context
from pdesym.solver.method import Comparison
from pdesym.solver.outcome import Outcome
from pdesym.solver.pencil import require_pencil


@dataclass(frozen=True)
class Eigen(Steady):
    @classmethod
    def of(cls, context: Context, earlier: tuple[Model, ...]) -> Self:
        require_pencil(context)
        context.monitor.activity = "refining"
        refiner, stored = refiner_for(context), next((m for m in earlier if isinstance(m, Chebyshev)), None)
        mesh, basis = (stored.mesh, stored.basis) if stored else (first_mesh(context), refiner.first_basis())
        fitter = EigenFitter(system=LeastSquares(context))
        return cls(fitter, refiner, first_target(context), (first_guess(context, mesh, basis),))

    def solve(self, most_work: float) -> Generator[Outcome, None, Fit | None]:
        first = self.first if isinstance(self.first, Fit) else (yield from search(self.fitter, self.first[0]))
        return first and (yield from Steady.solve(replace(self, first=first), most_work))

    def compare(self, fit: Fit, reference: Fit) -> Comparison:
        return compared([fit], [reference], self._models(fit), self._models(reference), self.target)
