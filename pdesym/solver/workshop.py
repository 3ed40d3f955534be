"""A plan compiled for one device: what every way of solving starts from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from pdesym.compiler.forms import Form
from pdesym.compiler.quadrature import point_inputs
from pdesym.problem import places
from pdesym.problem.features import watch_points
from pdesym.problem.interfaces import handover
from pdesym.problem.record import Place
from pdesym.problem.shapes import Array
from pdesym.problem.terms import Term
from pdesym.solver.devices import choose_device, memory_for
from pdesym.solver.layers import layer_cuts
from pdesym.solver.outcome import Best
from pdesym.solver.plan import Plan
from pdesym.solver.scaling import first_scales
from pdesym.training import team
from pdesym.training.mesh import Mesh
from pdesym.training.model import Model
from pdesym.training.monitor import Monitor
from pdesym.training.networks.base import Network, Scales
from pdesym.training.networks.basis import Basis
from pdesym.training.networks.chebyshev import Chebyshev
from pdesym.training.objective import BalancedObjective, CompiledTerm, Objective
from pdesym.training.sampling import Domain, Rows, Sampler, Scatter
from pdesym.training.weightings import Apinn, Weighting

WATCH_WEIGHT = 1e-3
"""What a point at a narrow feature's peak counts for, where a cell's own points count for 1 together."""


class Workshop:
    def __init__(self, plan: Plan, monitor: Monitor, best: Best) -> None:
        self.plan, self.problem, self.settings, self.monitor, self.best = (
            plan,
            plan.problem,
            plan.settings,
            monitor,
            best,
        )
        self.rng = np.random.default_rng(self.settings.seed)
        device = choose_device(self.settings, plan.asks_for_perceptrons or len(self.problem.symbols) > 2)
        self.like = torch.zeros((), dtype=torch.float64, device=device)
        self.threads = torch.get_num_threads()
        self.memory = min(team.gather(memory_for(self.settings, self.like.device)))
        self.domain = Domain(self.problem, self.rng)
        self.weighting = (plan.weighting or {"fixed": Weighting, "apinn": Apinn}[self.settings.weighting])()
        self.terms = [CompiledTerm(t, self.problem, tuple(self.weighting.watched(self.problem, t))) for t in plan.terms]
        if plan.march:
            seams = [t for t in plan.terms if t.seam and t.seam.axis == plan.march.axis and t.seam.at is None]
            self.terms += [CompiledTerm(handover(term), self.problem) for term in seams]
        self.guesses = self.like.new_tensor([float(unknown.guess) for unknown in self.problem.unknowns])
        self.pruned: dict[tuple[int, ...], float] = {}
        """Units that a sparse basis has dropped, each with a bound on its size, so that they are not tried in vain."""
        periodic = {x for f in self.problem.fields for x in f.periodic}
        self.periodic_axes = [axis for axis, x in enumerate(self.problem.symbols) if x in periodic]

    def first_mesh(self, whole_axis: int | None = None) -> Mesh:
        """The cells that the plan's cuts and any thin boundary layers make, leaving one axis uncut if that is given."""
        cuts = {axis: list(values) for axis, values in self.plan.cuts.items()}
        if not (self.problem.shape or self.plan.asks_for_perceptrons):
            flat = Chebyshev.constant(self.problem.bounds, self.scales, self.guesses)
            for compiled in (t for t in self.terms if t.term.role == "interior"):
                for axis, values in layer_cuts(compiled, flat).items():
                    cuts[axis] += values
        cuts = {axis: values for axis, values in cuts.items() if axis != whole_axis}
        mesh = Mesh.grid(self.problem.bounds, cuts)
        return mesh.only(self.domain.occupied(mesh))

    @property
    def scales(self) -> Scales:
        return self._balance[0]

    @property
    def is_driven(self) -> bool:
        """False if constant fields already solve the problem."""
        return self._balance[1]

    @cached_property
    def _balance(self) -> tuple[Scales, bool]:
        terms, mesh = [t for t in self.terms if not t.term.seam], Mesh.of(self.problem.bounds[None])
        counts = {"interior": 256, "boundary": 256, "initial": 128, "interface": 8}
        drawn = self.domain.draw([t.term for t in terms], mesh, Scatter(counts, self.rng))
        if loads := [t for t in self.terms if t.term.role == "interface" and t.term.is_loaded]:
            mesh = Mesh.grid(self.problem.bounds, self.plan.cuts)
            terms += loads
            drawn = self.domain.draw([t.term for t in terms], mesh, Scatter(counts, self.rng))
        return first_scales(self.problem, terms, self._watching(terms, drawn, mesh, WATCH_WEIGHT**3), mesh, self.like)

    @cached_property
    def is_linear(self) -> bool:
        return all(t.form.is_linear for t in self.terms if not t.term.seam)

    @property
    def may_stray(self) -> bool:
        """Whether this is a nonlinear problem that is solved whole, with no data to hold it near one solution."""
        return not (self.is_linear or self.plan.march or self.problem.unknowns or self.problem.data)

    def first_guess(self, mesh: Mesh, basis: Basis) -> Chebyshev:
        """The fields' offsets. A nonlinear problem gets a faint ripple, as flat fields may be degenerate."""
        guess = Chebyshev.flat(mesh, self.scales, basis, self.guesses)
        if not self.problem.is_eigenproblem and not self.is_linear and self.is_driven:
            ripple = self.rng.normal(size=guess.coefficients.shape[1:]) * 1e-3 * 0.1 ** basis.units.sum(1)
            guess.coefficients.add_(self.like.new_tensor(ripple))
        return guess

    def draw(self, mesh: Mesh, sampler: Sampler, start: float | None = None) -> list[Rows]:
        return self.domain.draw([t.term for t in self.terms], mesh, sampler, start)

    def objective(
        self,
        network: Network,
        drawn: Sequence[Rows],
        previous: Model | None = None,
        trust: float = 1.0,
        sizes: Array | None = None,
        kind: type[Objective] = Objective,
    ) -> Objective:
        """`trust` weighs the data against the equations of all cells together.

        `sizes` are the fields', if they are not the network's own.
        """
        sizes = network.scales.size if sizes is None else sizes
        trust *= 1 if self.settings.protocol else len(network.mesh) ** 0.5
        drawn = [replace(r, weight=r.weight * trust**2) if t.term.readings else r for t, r in zip(self.terms, drawn)]
        return kind(self.terms, drawn, network, None if self.settings.protocol else sizes, previous)

    def kind_for(self, mesh: Mesh) -> type[Objective]:
        """Cut cells are so ill-conditioned that emphasis costs digits, which eigenpairs and tight tolerances need."""
        is_delicate = self.problem.is_eigenproblem or self.settings.tol < 1e-7
        return Objective if is_delicate and self.domain.cut(mesh).any() else BalancedObjective

    def unseen(self, mesh: Mesh, sampler: Sampler, start: float | None = None) -> list[Rows]:
        """Points to measure the residuals at: none for the data, and more at each narrow feature."""
        drawn = self._watching(self.terms, self.draw(mesh, sampler, start), mesh, WATCH_WEIGHT)
        return [rows.take(rows.cell[:0]) if t.term.readings else rows for t, rows in zip(self.terms, drawn)]

    def _watching(self, terms: Sequence[CompiledTerm], drawn: list[Rows], mesh: Mesh, weight: float) -> list[Rows]:
        for number, compiled in enumerate(terms):
            if len(x := self._peaks.get(compiled, ())):
                x = x[((x >= mesh.bounds[0]) & (x <= mesh.bounds[1])).all(1)]
                drawn[number] += Rows(point_inputs(self.problem, x), np.full(len(x), weight), mesh.locate(x))
        return drawn

    @cached_property
    def _peaks(self) -> dict[CompiledTerm, Array]:
        plain = [t for t in self.terms if not (t.term.seam or t.term.readings or t.term.place.surface)]
        found = {t: watch_points(self.problem, t.term) for t in plain}
        return {t: x[places.covers(self.problem, t.term.place, x)] for t, x in found.items() if len(x)}

    @cached_property
    def field_terms(self) -> list[CompiledTerm]:
        """For each field, its bare value as a term on its region."""
        terms = [Term((f.function,), (f.position,), "interior", Place(inside=f.region)) for f in self.problem.fields]
        return [CompiledTerm(term, self.problem) for term in terms]

    @cached_property
    def outputs(self) -> Form:
        return Form(self.problem, [output.expression for output in self.problem.outputs])

    def output_values(self, model: Model) -> Array:
        if not self.problem.outputs:
            return np.zeros(0)
        return model.evaluate(self.problem, self.outputs, self.problem.bounds.mean(0)[None])[:, 0].cpu().numpy()
