"""Where to split cells and when to raise degrees, read from the residuals and the last Chebyshev coefficients."""

from dataclasses import dataclass

import numpy as np
import torch

from pdesym.arrays import Array, Flags, Ints
from pdesym.methods.collocation.fitting import Fit, TimeSlab, inspect
from pdesym.models.basis import Basis, basis_up_to
from pdesym.models.chebyshev import Chebyshev
from pdesym.problem.interfaces import order
from pdesym.solver.context import Context

Networks = tuple[Chebyshev, ...]
FIRST_DEGREE = {1: 16, 2: 12, 3: 8}
HIGHEST_DEGREE = 40
ONE_CELL, MANY_CELLS = {1: 4000, 2: 1000, 3: 3000}, {1: 4000, 2: 200, 3: 330}
"""Parameters in a cell, by dimension, past which splitting costs less than a higher degree."""
THINNEST = 2.0**-36
"""A cell's least width, relative to the size of its coordinate's values."""


def volumes(fit: Fit) -> Array:
    """Each cell's share of its window."""
    mesh = fit.network.mesh
    return np.asarray((mesh.widths / np.ptp(mesh.bounds, axis=0)).prod(1))


def layers(context: Context, networks: Networks, masks: Flags) -> Array:
    """[cell, axis]: the norm of the coefficients that each axis's mask picks, over the fields that vary along it."""
    varies = context.like.new_tensor(
        [[x in f.arguments for f in context.problem.fields] for x in context.problem.symbols]
    )
    squares = torch.stack([network.coefficients.square() for network in networks]).amax(0)
    return torch.einsum("cfu,af,au->ca", squares, varies, context.like.new_tensor(masks)).sqrt().cpu().numpy()


@dataclass
class Refiner:
    """For up to three coordinates. All cells have the same degrees."""

    context: Context
    raised_from: tuple[float, Basis] | None = None
    """The residual and the units before the last step, if that raised the degrees."""
    pause: int = 0
    """Steps to go before a higher degree is tried again."""

    def first_basis(self) -> Basis:
        return basis_up_to(tuple(np.maximum(FIRST_DEGREE[len(self._lowest)], self._lowest).tolist()))

    @property
    def _lowest(self) -> Ints:
        problem = self.context.problem
        return np.array([4 + max(0, *(order(e.residual, x) for e in problem.equations)) for x in problem.symbols])

    def tails(self, fit: Fit) -> Array:
        """[cell, axis]: the size of what the last two degrees add."""
        network = fit.network
        tails = layers(self.context, fit.networks, network.basis.frontier)
        cut = self.context.domain.cut(network.mesh)
        if cut.any():
            # Outside the domain nothing holds a cut cell's function, so its coefficients say little.
            across = len(self.context.problem.space)
            tails[cut, :across] = 0.1 * fit.residuals[cut, None]
            for axis in range(across, tails.shape[1]):
                top = network.coefficients * self.context.like.new_tensor(network.basis.frontier[axis])
                tails[cut, axis] = fit.mass.by_cell(torch.cat([top.flatten(), network.constants]))[cut]
        # The training points missed something in these cells, so the function shows no sign of it yet.
        missed = (fit.residuals > 30 * fit.seen) & (fit.residuals > 100 * tails.max(1)) & (fit.residuals > 1e-11)
        tails[missed] = 0.1 * fit.residuals[missed, None]
        return tails

    def marked(self, fit: Fit, tails: Array) -> Flags:
        """Least squares spreads a residual over the neighbours of its cause. The tails tell which cell that is."""
        score = np.minimum(fit.residuals, 30 * tails.max(1)) * volumes(fit) ** min(0.25, fit.slab.exponent)
        return np.asarray(score >= 0.2 * score.max())

    def step(self, fit: Fit, residual: float, target: float, urgent: Flags) -> tuple[Networks, bool] | None:
        """Finer guesses, and whether the window should shrink; None if nothing can be refined."""
        network, tails = fit.network, self.tails(fit)
        marked, networks = self.marked(fit, tails) | urgent, fit.networks
        if self.raised_from and residual > self.raised_from[0] / 3:
            networks, self.pause = tuple(n.on_basis(self.raised_from[1]) for n in networks), len(tails.T) + 1
        self.raised_from, self.pause = None, self.pause - 1
        broad = marked.mean() > 0.5 and not urgent.any()
        if broad and self.pause < 0 and (basis := self._raised(fit, tails[marked].max(0), residual / target)):
            self.raised_from = residual, network.basis
            return tuple(n.on_basis(basis) for n in networks), False
        flags = self._directions(fit, tails, marked)
        if fit.slab.axis is None and tails.max() < 1e-2 * fit.residuals.max() and residual > 1e-10:
            # No cell shows the cause, which is how a boundary layer looks while it is far too thin to be seen.
            walls = (network.mesh.boxes == self.context.problem.bounds).any(1) & self._has_room(fit)
            walls[:, len(self.context.problem.space) :] = False
            flags = walls if walls.any() else flags
        shrink = fit.slab.axis is not None and bool(flags[:, fit.slab.axis].any())
        if fit.slab.axis is not None:
            flags[:, fit.slab.axis] = False
        if not flags.any() and not shrink:
            return None
        networks, parents = self._split(networks, flags)
        if fit.slab.axis is None and volumes(fit)[marked].sum() < 0.05 and residual > 4 * target:
            networks = self._split_again(networks, flags[parents], parents, fit.slab)
        degrees, cells = networks[0].basis.degrees.copy(), len(networks[0].mesh)
        if not broad and cells >= 8 and self._has_degrees_to_spare(fit, ~marked, target):
            degrees = np.maximum(degrees - 2, np.minimum(degrees, self._lowest + 1))
        while not self._fits(degrees, cells) and (degrees > self._lowest).any():
            degrees[np.argmax((degrees - self._lowest) * (1 + flags.any(0)))] -= 1
        return tuple(n.on_basis(basis_up_to(tuple(degrees.tolist()))) for n in networks), shrink

    def finer(self, fit: Fit) -> Networks:
        """What a fit's error is estimated against: higher degrees, and smaller cells where the trouble is local."""
        degrees, tails = fit.network.basis.degrees, self.tails(fit)
        marked, networks = self.marked(fit, tails), fit.networks
        rough = marked & (tails.max(1) > 1e-2 * fit.residuals) & (fit.residuals > 1e-11)
        if rough.any() and volumes(fit)[marked].sum() < 0.1:
            networks = self._split(networks, self._directions(fit, tails, rough))[0]
        basis = basis_up_to(tuple((degrees + np.maximum(2, degrees // (2 + len(degrees)))).tolist()))
        return tuple(n.on_basis(basis) for n in networks)

    def _has_room(self, fit: Fit) -> Flags:
        return np.asarray(fit.network.mesh.widths > THINNEST * np.abs(self.context.problem.bounds).max(0))

    def _directions(self, fit: Fit, tails: Array, marked: Flags) -> Flags:
        room = self._has_room(fit)
        return np.asarray(marked[:, None] & (tails >= 0.2 * tails.max(1, keepdims=True)) & (tails > 1e-16) & room)

    def _split(self, networks: Networks, flags: Flags) -> tuple[Networks, Ints]:
        """Also gives each new cell's parent."""
        if not flags.any():
            return networks, np.arange(len(flags))
        mesh, parents = networks[0].mesh.split(flags)
        kept = self.context.domain.occupied(mesh)
        return tuple(n.on_mesh(mesh.only(kept), parents[kept]) for n in networks), parents[kept]

    def _split_again(self, networks: Networks, flags: Flags, parents: Ints, slab: TimeSlab) -> Networks:
        """Toward a singular point, a fit is saved by splitting once more where the old function's residual is worst."""
        residuals = inspect(self.context, networks, slab)[0]
        worst = np.zeros(parents.max() + 1)
        np.maximum.at(worst, parents, residuals)
        return self._split(networks, flags & (residuals > 0.5 * worst[parents])[:, None])[0]

    def _has_degrees_to_spare(self, fit: Fit, smooth: Flags, target: float) -> bool:
        """Whether the cells that are not split would do with two degrees less."""
        basis = fit.network.basis
        upper = layers(self.context, fit.networks, (basis.multi_indices >= basis.degrees - 3).T).max(1)
        smooth = smooth & ~self.context.domain.cut(fit.network.mesh)
        return bool(smooth.any()) and float(np.sqrt(upper[smooth] ** 2 @ volumes(fit)[smooth])) < 0.05 * target

    def affords(self, network: Chebyshev) -> bool:
        return self._fits(network.basis.degrees, len(network.mesh))

    def _fits(self, degrees: Ints, cells: int) -> bool:
        size = len(self.context.problem.fields) * len(basis_up_to(tuple(degrees.tolist())))
        return bool(degrees.max() <= HIGHEST_DEGREE) and size <= self._limit(len(degrees), cells)

    def _limit(self, dimension: int, cells: int) -> float:
        """The most parameters in a cell. Halving a window only doubles the work, so it comes sooner than a split."""
        fields, one = (
            len(self.context.problem.fields),
            ONE_CELL[dimension] * (0.7 if self.context.plan.direction else 1),
        )
        roomy = 3 if self.context.like.is_cuda else 1
        return float(roomy * max(one / cells ** (dimension / 4), MANY_CELLS[dimension] * fields**0.7))

    def _raised(self, fit: Fit, tails: Array, excess: float) -> Basis | None:
        """Degrees at which each axis's coefficients, falling as they do now, would meet the target."""
        basis, cells = fit.network.basis, len(fit.network.mesh)
        degrees = basis.degrees
        earlier = layers(
            self.context, fit.networks, ((basis.multi_indices >= degrees - 5) & (basis.multi_indices <= degrees - 4)).T
        ).max(0)
        rate = ((tails + 1e-300) / (earlier + 1e-300)) ** 0.25
        needed = np.log(2 * excess * tails / (tails.max() + 1e-300) + 1e-300) / -np.log(rate.clip(0.15, 0.8))
        hoped = np.clip(degrees + 0.6 * needed, self._lowest, 2 * HIGHEST_DEGREE) + 1
        if len(degrees) == 3 and 0.52 * hoped.prod() * len(self.context.problem.fields) > 2.5 * self._limit(3, cells):
            return None
        more = np.where(needed > 0, np.ceil(needed).clip(2, degrees // 2 + 2), np.where(needed < -6, -2, 0)).astype(int)
        more = np.maximum(more, self._lowest - degrees)
        while more.max() >= 2:
            if self._fits(degrees + more, cells):
                return basis_up_to(tuple((degrees + more).tolist())) if more[tails.argmax()] >= 2 else None
            more[more.argmax()] -= 1
        return None
