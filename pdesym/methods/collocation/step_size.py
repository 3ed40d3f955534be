"""The length and the cells of the next time slab."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from pdesym.compiler.kernels import Kernel
from pdesym.methods.collocation.amplification import amplification
from pdesym.methods.collocation.fitting import Fit
from pdesym.methods.collocation.refinement import THINNEST, Refiner
from pdesym.methods.collocation.slab import SHOCK, SlabFitter
from pdesym.methods.collocation.start import first_guess, first_mesh
from pdesym.models.basis import basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.problem.discontinuities import discontinuities
from pdesym.solver.context import Context
from pdesym.symbolic.nodes import NonlocalTerm
from pdesym.training.controller import PIController

GROWTH = 8
"""The most e-foldings of a growing mode in one slab. Least squares would damp one that grew much more."""
REACH = 8
"""After an event, a slab is about this many times as long as the last one stood."""
ODE_DEGREE = 28
"""A fit of an ODE costs the same whatever its degree, so few long slabs are quickest."""


@dataclass
class StepSizes:
    context: Context
    refiner: Refiner
    target: float
    mesh: BoxMesh | None = None
    stretch: float = 1
    controller: PIController = field(default_factory=lambda: PIController(safety=1 / 2, least=1, most=3))
    """It never shrinks a slab: that is left to the refinement, which can raise the degree instead."""

    def accept(self, fit: Fit) -> None:
        assert isinstance(fit.fitter, SlabFitter)
        axis, decay, mesh = fit.fitter.axis, self.refiner.decay(fit), fit.network.mesh
        in_time = fit.residual * decay[:, axis].max() / (decay.max() or 1)
        self.stretch = self.controller.factor(in_time / self.target, int(fit.network.basis.degrees[axis]))
        allowed = self.target / (fit.fitter.importance(mesh) * np.sqrt(len(mesh)))
        self.mesh = self.refiner.coarsened(fit, np.minimum(allowed, max(self.target, SHOCK / 3)))

    def guess(self, slab: SlabFitter, stop: float) -> Chebyshev:
        """The state at the end of the slab before, held constant."""
        context, axis, start = self.context, slab.axis, slab.start
        if previous := slab.previous:
            whole, left = abs(slab.end_of(previous) - slab.start_of(previous)), abs(stop - start)
            length = self.stretch * whole
            if slab.fired:
                length = float(np.clip(REACH * abs(start - slab.start_of(previous)), whole / 2, whole))
            # No sliver is left before the stop.
            length = self._until_event(slab, previous, left if 20 * length >= 19 * left else min(length, left / 2))
            end = stop if length == left else start + slab.sign * length
            guess = previous.on_mesh((self.mesh or previous.mesh).spanning(axis, (start, end)), fixed=(axis, start))
        else:
            basis = self.refiner.first_basis() if len(context.problem.symbols) > 1 else basis_up_to((ODE_DEGREE,))
            guess = first_guess(context, first_mesh(context, axis).spanning(axis, (start, stop)), basis)
        while (growth := amplification(context, guess, axis, slab.sign).resolved) > GROWTH:
            if not (shorter := slab.shortened(guess, max(1 / 4, (GROWTH - 2) / growth))):
                break
            guess = shorter
        return guess

    def _until_event(self, slab: SlabFitter, previous: Chebyshev, length: float) -> float:
        """No further than where Newton's method expects an ODE to change its formula."""
        if not self._events:
            return length
        levels, rates = previous.evaluate(self.context.problem, self._events, np.array([[slab.start]])).view(2, -1)
        ahead = (-slab.sign * levels / rates).cpu().numpy()
        return float(ahead[ahead > 100 * THINNEST * np.abs(self.context.problem.bounds).max()].min(initial=length))

    @cached_property
    def _events(self) -> Kernel | None:
        """The functions of the fields whose zeros those are, and then their rates."""
        problem = self.context.problem
        found = {s for e in problem.equations if e.place.is_interior for s in discontinuities(e.residual)}
        levels = [s for s in sp.ordered(found) if s.has(AppliedUndef) and not s.has(NonlocalTerm)]
        if not levels or len(problem.symbols) > 1:
            return None
        return Kernel(problem, [*levels, *(s.diff(*problem.symbols) for s in levels)])
