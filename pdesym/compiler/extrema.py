"""Where a function is greatest on a place: many starts over the model's cells, each improved by random search."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.geometry.shapes import Shape
from pdesym.problem import places
from pdesym.problem.record import Place, Problem

SEEDS = 1024
"""For each coordinate that is searched, times their number."""
STARTS, TRIALS = (48, 4), 16
"""How many searches there are at first and in the end, and the points that each tries in a round."""
SHRINKAGE, ROUNDS = (0.25, 0.55), 90
"""Of a search's radius in a round: along one coordinate, and along more."""
Asking = Generator[Array, Array, Array]
"""Yields points [point, coordinate], and is sent the function's values there."""


def run_together(searches: Sequence[Asking], function: Callable[[Array, Ints], Array]) -> Array:
    """What each finds. `function` takes the points of all at once, with the number of the search that asks for each."""
    asked, found = {number: next(search) for number, search in enumerate(searches)}, {}
    while asked:
        counts = [*map(len, asked.values())]
        x, numbers = np.vstack([*asked.values()]), np.repeat([*asked], counts)
        values = function(x, numbers) if len(x) else np.zeros(0)
        for number, own in zip([*asked], np.split(values, np.cumsum(counts))):
            try:
                asked[number] = searches[number].send(own)
            except StopIteration as end:
                found[number], _ = end.value, asked.pop(number)
    return np.array([found[number] for number in range(len(searches))])


@dataclass(frozen=True)
class Search:
    """`box` is flat along the coordinates that are not searched."""

    problem: Problem
    place: Place
    box: Array

    def best(self, cells: Array, tolerance: float) -> Asking:
        rng, extent = np.random.default_rng(0), self.box[1] - self.box[0]
        x, radii = self._seeds(cells, rng)
        x, radii, values = self._apart(x, radii, (yield from self._values(x)))
        shrinkage = SHRINKAGE[int(np.count_nonzero(extent) > 1)]
        for _ in range(ROUNDS):
            # Moves along some of the axes let a search slide along a flat wall.
            moves = rng.uniform(-1, 1, (len(x), TRIALS, len(extent))) * (
                rng.random((len(x), TRIALS, len(extent))) < 0.7
            )
            trials = self._projected((x[:, None] + radii[:, None] * moves).reshape(-1, len(extent)))
            found, rows = (yield from self._values(trials)).reshape(len(x), TRIALS), np.arange(len(x))
            which = found.argmax(1)
            is_better = found[rows, which] > values
            x = np.where(is_better[:, None], trials[TRIALS * rows + which], x)
            values, is_far = np.maximum(values, found[rows, which]), np.abs(moves[rows, which]).max(1) > 0.8
            radii = radii * np.where(is_better & is_far, 1, shrinkage)[:, None]
            kept = np.argsort(-values, kind="stable")[: max(STARTS[1], int(0.75 * len(x)))]
            x, radii, values = x[kept], radii[kept], values[kept]
            if (radii <= tolerance * extent).all():
                break
        return np.asarray(x[0])

    @property
    def _walls(self) -> list[Shape]:
        return [shape for shape in (self.problem.shape, self.place.inside) if shape]

    def _seeds(self, cells: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """With the distance along each axis at which the next seeds lie, roughly."""
        box, free = self.box, int(np.count_nonzero(self.box[1] > self.box[0])) or 1
        cells = cells[((cells[:, 0] <= box[1]) & (cells[:, 1] >= box[0])).all(1)].clip(*box)
        count = max(4 * free, SEEDS * free**2 // max(1, len(cells)))
        widths = (cells[:, 1] - cells[:, 0]).repeat(count, 0)
        spread = cells[:, 0].repeat(count, 0) + widths * rng.uniform(-0.05, 1.05, widths.shape).clip(0, 1)
        surfaces = [] if self.place.surface else [Place(self.place.fixed_coordinates, surface=s) for s in self._walls]
        sampled = np.vstack([places.sample(self.problem, p, SEEDS, rng, box).x for p in (self.place, *surfaces)])
        steps = np.vstack(
            [np.tile((box[1] - box[0]) / SEEDS ** (1 / free), (len(sampled), 1)), widths / count ** (1 / free)]
        )
        return np.vstack([sampled, spread]), 2 * steps

    def _apart(self, x: Array, radii: Array, values: Array) -> tuple[Array, Array, Array]:
        """The best seeds that are not each other's neighbours."""
        left, chosen = np.argsort(-values, kind="stable"), list[int]()
        while len(left) and len(chosen) < STARTS[0] and (not chosen or values[left[0]] > -np.inf):
            chosen.append(first := left[0])
            left = left[(np.abs(x[left] - x[first]) > np.minimum(radii[first], radii[left])).any(1)]
        return x[chosen], radii[chosen], values[chosen]

    def _projected(self, x: Array) -> Array:
        """Onto the place's surface; or for a solid, back to its wall."""
        x = x.clip(*self.box)
        for shape in 3 * ([self.place.surface] if self.place.surface else self._walls):
            own = x[:, : shape.dimension]
            level = shape.level(own)
            if len(rows := np.flatnonzero((abs(level) if self.place.surface else level) > shape.slack() / 100)):
                own[rows] -= level[rows, None] * shape.normal(own[rows])
        return np.asarray(x.clip(*self.box))

    def _values(self, x: Array) -> Asking:
        values, inside = np.full(len(x), -np.inf), places.covers(self.problem, self.place, x)
        values[inside] = np.nan_to_num((yield x[inside]), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        return values
