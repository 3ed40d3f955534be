"""The whole low spectrum, from cells on which no lower mode can hide.

Residuals refine the cells only where the modes found so far are large. A lower mode may live elsewhere: in a surface
layer, in a well, or at a wavelength that the cells cannot hold. So before refining starts, the cells are split until
they resolve everything that the frozen coefficients allow below the eigenvalues found, and the search is made afresh.
"""

from collections.abc import Generator

import numpy as np

from pdesym.arrays import TINY, Array, Flags
from pdesym.methods.collocation.fitting import Fit, Fitter, fits_in_memory
from pdesym.methods.collocation.least_squares import GRID_DIMENSIONS, LeastSquares, sampler_for
from pdesym.methods.collocation.refinement import HIGHEST_DEGREE, THINNEST
from pdesym.methods.collocation.spectrum.eigenpairs import MOST_DENSE
from pdesym.methods.collocation.spectrum.surface import surface_modes
from pdesym.methods.collocation.spectrum.symbol import EQUAL, REPEATED, WAVES, Order, Symbol, interior_points, lines
from pdesym.methods.collocation.start import first_guess
from pdesym.models.chebyshev import Chebyshev
from pdesym.models.mesh import BoxMesh
from pdesym.solver.context import Context
from pdesym.solver.diagnosis import note
from pdesym.solver.modes import value_of
from pdesym.solver.outcome import Outcome

MOST_CELLS = 1000
GRADING = 2
"""Away from a point that needs small cells, they may grow by this many times their distance."""
WEAK = 1e-3
"""A well whose depth times its share of the domain is under this part of the longest wave's eigenvalue is ignored."""
EDGE = 0.03
"""This close to a cell's edge a singular coefficient, such as 1/r^2, would ask for smaller cells without end."""

Need = tuple[Array, Array]
"""Points, and the wavenumbers [point, axis] that the cells must hold there."""


def search(fitter: Fitter, blank: Chebyshev) -> Generator[Outcome, None, Fit | None]:
    """The first fit, on these cells or finer ones. None if its modes may not be the lowest."""
    context, modes = fitter.context, fitter.context.settings.modes

    def doubted(message: str, fix: str = "") -> Outcome:
        advice = note(context.problem.unknowns[0].position, message, fix)
        return Outcome(found.networks[:modes], advice=(advice,), is_final=bool(fix))

    # About a third of the eigenvalues of a polynomial basis are good ones.
    while len(blank.mesh) * len(blank.basis) < 3 * modes and len(blank.basis.degrees) <= GRID_DIMENSIONS:
        blank = first_guess(context, _halved(context, blank.mesh, np.ones(blank.mesh.widths.shape, bool)), blank.basis)
    bottom = np.inf
    while True:
        frozen = _Frozen(context, blank)
        bottom, order = min(bottom, frozen.bottom), frozen.order
        start = complex(bottom * order.direction if order.direction and bottom < np.inf else 0)
        constants = context.like.new_tensor([start.real, start.imag][: len(context.guesses)])
        found = fitter.fit((Chebyshev.flat(blank.mesh, blank.scales, blank.basis, constants),))
        yield doubted("the solve stopped in the search for lower eigenvalues")
        values = np.array([value_of(network) for network in found.networks[:modes]])
        bottom, top = min(bottom, order.key(values).min()), order.key(values).max()
        if (frozen.keys[:, :, -1] < top).all(1).any():
            message = "ever shorter waves lie as low as the eigenvalues found, so there may be no lowest one"
            fix = "look for a missing highest derivative; for an integral operator, write u = mu*integral(...)"
            if any(c.is_infinite for c in context.problem.coordinates):
                fix = "these may lie in a continuous spectrum: ask for no more modes than there are bound states"
            yield doubted(message, fix)
            return None
        if (mesh := _graded(context, blank, frozen.needs(top))) is blank.mesh:
            if values.imag.any() and order.direction and len(blank.theta) > 2 * MOST_DENSE + 2:
                message = "the spectrum is complex and too large to compute whole, so lower eigenvalues may exist"
                yield doubted(message, "take a smaller domain, or use a symmetry")
                return None
            return found
        if mesh is None or not fits_in_memory(context, blank := first_guess(context, mesh, blank.basis)):
            message = "a lower mode may be finer than the cells that can be afforded, so these may not be the lowest"
            yield doubted(message, "check that the spectrum is bounded, or take a smaller domain")
            return None


class _Frozen:
    """What the frozen coefficients allow: plane waves in each cell and in each narrow feature, and surface modes."""

    def __init__(self, context: Context, network: Chebyshev) -> None:
        self.problem, mesh = context.problem, network.mesh
        samples = LeastSquares(context).sample(mesh, sampler_for(context, network, "training"))
        self.order, self.layers = Order.of(context, samples), list(surface_modes(context, samples))
        x, cells = interior_points(context, samples)
        is_central = ((x - mesh.boxes[cells, 0]) * (mesh.boxes[cells, 1] - x) > EDGE * mesh.widths[cells] ** 2).all(1)
        x, cells = (x[is_central], cells[is_central]) if is_central.any() else (x, cells)
        narrow = {True: [mesh.boxes[:0]], False: [mesh.boxes[:0]]}
        for compiled, boxes in context.features.fixed.items():
            narrow[compiled.term.role == "interior"].append(boxes)
        self.boxes, self.on_faces = np.concatenate(narrow[True]), np.concatenate(narrow[False])
        self.x = np.vstack([self.boxes.mean(1), x[Symbol.inside(context, x).extremes(cells)]])
        self.keys = self.order.key(Symbol.inside(context, self.x).waves(self.problem)).min(-1)
        """[point, line, wave]. The boxes' centres come first."""
        self.bottom = float(min([self.keys.min(), *(self.order.key(layer.value) for layer in self.layers)]))

    def needs(self, top: float) -> list[Need]:
        """Of whatever could lie below the top."""
        keys, lengths = self.keys, np.ptp(self.problem.bounds, axis=0)
        # A short wave gains on the longest one only in a well, or at a dip of the dispersion relation.
        longest = np.where(np.isfinite(keys[:, :, 0]), keys[:, :, 0], -np.inf).max(0)
        is_low, middle = keys < np.minimum(top, longest)[:, None] - EQUAL * abs(top), keys[:, :, 1:-1]
        is_low[:, :, 1:-1] |= np.minimum(keys[:, :, :-2], keys[:, :, 2:]) > middle + REPEATED * np.abs(middle)
        waves = ((is_low * WAVES).max(2)[:, :, None] * lines(self.problem)).max(1) * np.pi / lengths
        # Barriers hold no mode, and are left to the residuals.
        depths = ((keys[: len(self.boxes)] < top) * WAVES).max((1, 2)) ** 2
        wells = self.boxes[depths * (np.ptp(self.boxes, axis=1) / lengths).prod(1) > WEAK]
        boxes = np.concatenate([wells, self.on_faces])
        widths = np.ptp(boxes, axis=1)
        layers = [layer for layer in self.layers if self.order.key(layer.value) < top + abs(layer.value) / 2]
        # A narrow feature varies by a radian over about two boxes, and a decay takes half the degree of a wave.
        narrow = boxes.mean(1), 0.5 / np.where(widths > 0, widths, np.inf)
        return [(self.x, waves), narrow, *((layer.x, layer.rates / 2) for layer in layers)]


def _graded(context: Context, blank: Chebyshev, needs: list[Need]) -> BoxMesh | None:
    """The cells, halved until each has a degree for every radian of the waves near it. None if that is too many."""
    mesh, lengths = blank.mesh, np.ptp(context.problem.bounds, axis=0)
    x, wavenumbers = (np.concatenate(part) for part in zip(*needs))
    can_split = len(lengths) <= GRID_DIMENSIONS
    allowed = (blank.basis.degrees if can_split else HIGHEST_DEGREE) / (wavenumbers * lengths).clip(TINY)
    x, allowed = x[(allowed < 1).any(1)], allowed[(allowed < 1).any(1)]
    while True:
        flags = np.zeros(mesh.widths.shape, bool)
        for cell, (low, high) in enumerate(mesh.boxes):
            distances = (np.maximum(low - x, x - high).clip(0) / lengths).max(1, keepdims=True)
            flags[cell] = ((high - low) / lengths > allowed + GRADING * distances).any(0)
        if not flags.any():
            return mesh
        is_too_thin = (flags & (mesh.widths < THINNEST * np.abs(context.problem.bounds).max(0))).any()
        if is_too_thin or len(mesh) > MOST_CELLS or not can_split:
            return None
        mesh = _halved(context, mesh, flags)


def _halved(context: Context, mesh: BoxMesh, flags: Flags) -> BoxMesh:
    split = mesh.split(flags)[0]
    return split.only(context.domain.occupied(split))
