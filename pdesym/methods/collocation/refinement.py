"""hp-refinement: bulk marking picks the cells, and the decay of their coefficients a higher degree or a split."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from pdesym.arrays import EPSILON, Array, Flags, Ints
from pdesym.methods.collocation.fitting import Fit, Networks
from pdesym.models.basis import Basis, basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.problem.interfaces import order
from pdesym.solver.context import Context
from pdesym.training.marking import bulk

ROUNDING = 3e-14
"""No residual is asked to be smaller."""
ROUGH = 1e-2
"""A fit with a larger residual does not count as a solution."""
PATIENCE = 14
"""Steps in which the residual must halve."""
SPILL = 30
"""A residual more than this many times a cell's last coefficients has its cause elsewhere."""
ANISOTROPY = 5
"""A cell is halved along each axis whose last coefficients are within this factor of its largest."""
RATES = 0.15, 0.8
"""The bounds on how fast coefficients are taken to fall with each degree."""
LOCAL = 0.1
"""Marked cells that fill less than this part of the domain surround a singular point or a thin layer."""
FIRST_DEGREE, HIGHEST_DEGREE = {1: 16, 2: 12, 3: 8}, 40
ONE_CELL, MANY_CELLS = {1: 4000, 2: 1000, 3: 3000}, {1: 4000, 2: 200, 3: 330}
"""Parameters in a cell, by dimension, past which splitting costs less than a higher degree."""
SLAB_SHARE, FIELD_EXPONENT = 0.7, 0.7
"""Halving a time slab only doubles the work, so it comes sooner. Several fields each get a lower degree than one."""
THINNEST = 2**-36
"""A cell's least width, relative to the size of its coordinate's values."""


def first_target(context: Context) -> float:
    """However loose the tolerance, a rough fit cannot vouch for it. Each face adds its own share to the residual."""
    loosest = 3 * ROUGH / (1 if context.is_linear else 10)
    return max(ROUNDING, min(2 * context.settings.tol, loosest) * max(1, len(context.problem.space) / 4))


def is_stalled(residuals: Sequence[float]) -> bool:
    """A small residual that stops falling has met rounding. A large one may only need more refinement."""
    patience = PATIENCE if min(residuals) ** 2 > ROUNDING / 100 else 4
    return len(residuals) > patience and min(residuals[-patience:]) > min(residuals[:-patience]) / 2


@dataclass(frozen=True)
class Step:
    networks: Networks
    shortens: bool = False
    """Whether the time slab should be shorter too."""
    raised_from: tuple[float, Basis] | None = None
    """If it raises the degrees: the residual and the basis before."""
    pause: int = 0
    """Steps to go before a higher degree is tried again."""


@dataclass(frozen=True)
class Refiner(ABC):
    context: Context

    @cached_property
    def lowest(self) -> Ints:
        """The least degree along each axis."""
        problem = self.context.problem
        return np.array([4 + max(0, *(order(e.residual, x) for e in problem.equations)) for x in problem.symbols])

    @abstractmethod
    def first_basis(self) -> Basis: ...

    @abstractmethod
    def decay(self, fit: Fit) -> Array:
        """[cell, axis]: the size that the coefficients have decayed to."""

    @abstractmethod
    def step(
        self, fit: Fit, target: float, last: Step | None, urgent: Flags | bool = False, time: int | None = None
    ) -> Step | None:
        """None if nothing can be refined. `urgent` cells are split in any case, and none along the axis `time`."""

    @abstractmethod
    def finer(self, fit: Fit) -> Networks:
        """What a fit's error is estimated against."""

    def coarsened(self, fit: Fit, allowed: Array) -> BoxMesh:
        """The cells, merged where that would leave each a residual below what it is allowed."""
        return fit.network.mesh

    def affords(self, network: Chebyshev) -> bool:
        return True


class GridRefiner(Refiner):
    """For up to three coordinates. All cells have the same degrees."""

    def first_basis(self) -> Basis:
        return _basis(np.maximum(FIRST_DEGREE[len(self.lowest)], self.lowest))

    def decay(self, fit: Fit) -> Array:
        network, decay = fit.network, self._norms(fit, fit.network.basis.frontier)
        # Outside the domain nothing holds a cut cell's function, so its coefficients say little.
        if (cut := self.context.domain.cut(network.mesh)).any():
            decay[cut] = fit.residuals[cut, None] / 10
            for axis in range(len(self.context.problem.space), decay.shape[1]):
                top = network.coefficients * self.context.like.new_tensor(network.basis.frontier[axis])
                decay[cut, axis] = fit.mass.by_cell(torch.cat([top.flatten(), network.constants]))[cut]
        # Where the training points missed something, the function shows no sign of it yet.
        seen = np.maximum(fit.minimum.training_residuals, 3 * decay.max(1))
        missed = fit.residuals > SPILL * seen.clip(10 * ROUNDING)
        decay[missed] = fit.residuals[missed, None] / 10
        return decay

    def step(
        self, fit: Fit, target: float, last: Step | None, urgent: Flags | bool = False, time: int | None = None
    ) -> Step | None:
        decay, networks, pause = self.decay(fit), fit.networks, last.pause - 1 if last else -1
        marked = self._marked(fit, decay) | urgent
        if last and last.raised_from and fit.residual > last.raised_from[0] / 3:
            networks, pause = tuple(n.on_basis(last.raised_from[1]) for n in networks), decay.shape[1]
        is_broad = 2 * marked.sum() > len(marked) and not np.any(urgent)
        if is_broad and pause < 0 and (basis := self._raised(fit, decay[marked].max(0), fit.residual / target)):
            return Step(tuple(n.on_basis(basis) for n in networks), raised_from=(fit.residual, fit.network.basis))
        flags = self._directions(fit, decay, marked)
        shortens = time is not None and bool(flags[:, time].any())
        flags &= np.arange(flags.shape[1]) != time
        if not flags.any() and not shortens:
            return None
        networks, parents = self._split(networks, flags)
        if time is None and 2 * fit.network.mesh.volumes[marked].sum() < LOCAL and fit.residual > 4 * target:
            # Toward a singular point, a fit is saved by splitting once more where the old function's residual is worst.
            residuals, worst = fit.fitter.validate(networks)[0], np.zeros(len(flags))
            np.maximum.at(worst, parents, residuals)
            networks = self._split(networks, flags[parents] & (2 * residuals > worst[parents])[:, None])[0]
        degrees, cells = networks[0].basis.degrees.copy(), len(networks[0].mesh)
        if not is_broad and cells >= 8 and self._has_degrees_to_spare(fit, ~marked, target):
            degrees = np.maximum(degrees - 2, np.minimum(degrees, self.lowest + 1))
        while not self._fits(degrees, cells) and (degrees > self.lowest).any():
            degrees[np.argmax((degrees - self.lowest) * (1 + flags.any(0)))] -= 1
        return Step(tuple(n.on_basis(_basis(degrees)) for n in networks), shortens, pause=pause)

    def finer(self, fit: Fit) -> Networks:
        """Higher degrees, and smaller cells where the trouble is local."""
        degrees, decay, networks = fit.network.basis.degrees, self.decay(fit), fit.networks
        marked = self._marked(fit, decay)
        rough = marked & (3 * SPILL * decay.max(1) > fit.residuals) & (fit.residuals > 10 * SPILL * ROUNDING)
        if fit.network.mesh.volumes[marked].sum() < LOCAL:
            networks = self._split(networks, self._directions(fit, decay, rough))[0]
        return tuple(n.on_basis(_basis(degrees + np.maximum(2, degrees // (2 + len(degrees))))) for n in networks)

    def coarsened(self, fit: Fit, allowed: Array) -> BoxMesh:
        """A cell twice as wide holds about the lower half of the degrees."""
        basis, mesh = fit.network.basis, fit.network.mesh
        upper = self._norms(fit, (2 * basis.multi_indices > basis.degrees).T)
        return mesh.merged((2 * upper < allowed[:, None]) & ~self.context.domain.cut(mesh)[:, None])

    def affords(self, network: Chebyshev) -> bool:
        return self._fits(network.basis.degrees, len(network.mesh))

    def _norms(self, fit: Fit, masks: Flags) -> Array:
        """[cell, axis]: the norm of the coefficients that each axis's mask picks, in the fields that vary along it."""
        problem, like = self.context.problem, self.context.like
        varies = like.new_tensor([[x in f.arguments for f in problem.fields] for x in problem.symbols])
        squares = torch.stack([network.coefficients.square() for network in fit.networks]).amax(0)
        return torch.einsum("cfu,af,au->ca", squares, varies, like.new_tensor(masks)).sqrt().cpu().numpy()

    def _marked(self, fit: Fit, decay: Array) -> Flags:
        """Least squares spreads a residual over the neighbours of its cause. The coefficients tell which that is."""
        weights = fit.network.mesh.volumes ** min(1 / 4, fit.fitter.exponent)
        return bulk(np.minimum(fit.residuals, SPILL * decay.max(1)) * weights)

    def _directions(self, fit: Fit, decay: Array, marked: Flags) -> Flags:
        has_room = fit.network.mesh.widths > THINNEST * np.abs(self.context.problem.bounds).max(0)
        leads = (ANISOTROPY * decay >= decay.max(1, keepdims=True)) & (decay > EPSILON / 2)
        return np.asarray(marked[:, None] & leads & has_room)

    def _split(self, networks: Networks, flags: Flags) -> tuple[Networks, Ints]:
        """Also gives each new cell's parent."""
        if not flags.any():
            return networks, np.arange(len(flags))
        mesh, parents = networks[0].mesh.split(flags)
        kept = self.context.domain.occupied(mesh)
        return tuple(n.on_mesh(mesh.only(kept), parents[kept]) for n in networks), parents[kept]

    def _has_degrees_to_spare(self, fit: Fit, smooth: Flags, target: float) -> bool:
        """Whether the cells that are not split would do with two degrees less."""
        basis, mesh = fit.network.basis, fit.network.mesh
        upper = self._norms(fit, (basis.multi_indices >= basis.degrees - 3).T).max(1)
        smooth = smooth & ~self.context.domain.cut(mesh)
        return bool(smooth.any() and SPILL * np.sqrt(upper[smooth] ** 2 @ mesh.volumes[smooth]) < target)

    def _fits(self, degrees: Ints, cells: int) -> bool:
        size = len(self.context.problem.fields) * len(_basis(degrees))
        return bool(degrees.max() <= HIGHEST_DEGREE) and size <= self._limit(cells)

    def _limit(self, cells: int) -> float:
        """The most parameters in a cell."""
        context, dimension = self.context, len(self.lowest)
        one = ONE_CELL[dimension] * (SLAB_SHARE if context.plan.direction else 1) / cells ** (dimension / 4)
        many = MANY_CELLS[dimension] * len(context.problem.fields) ** FIELD_EXPONENT
        return float(max(one, many)) * (3 if context.like.is_cuda else 1)

    def _raised(self, fit: Fit, decay: Array, excess: float) -> Basis | None:
        """Mavriplis' test: degrees at which each axis's coefficients, falling as they do now, would meet the target."""
        basis, cells, degrees = fit.network.basis, len(fit.network.mesh), fit.network.basis.degrees
        earlier = self._norms(fit, np.isin(degrees - basis.multi_indices, (4, 5)).T).max(0)
        decay, earlier = decay.clip(np.finfo(float).tiny), earlier.clip(EPSILON**2)
        needed = np.log(2 * excess * decay / decay.max()) / -np.log(((decay / earlier) ** (1 / 4)).clip(*RATES))
        hoped = np.clip(degrees + 3 * needed / 5, self.lowest, 2 * HIGHEST_DEGREE) + 1
        if len(degrees) == 3 and hoped.prod() * len(self.context.problem.fields) > 5 * self._limit(cells):
            return None
        more = np.where(needed > 0, np.ceil(needed).clip(2, degrees // 2 + 2), np.where(needed < -6, -2, 0)).astype(int)
        more = np.maximum(more, self.lowest - degrees)
        while more.max() >= 2:
            if self._fits(degrees + more, cells):
                return _basis(degrees + more) if more[decay.argmax()] >= 2 else None
            more[more.argmax()] -= 1
        return None


def _basis(degrees: Ints) -> Basis:
    return basis_up_to(tuple(degrees.tolist()))
