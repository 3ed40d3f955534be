"""A set of points within a box, known by a test of membership and by the walls across which the test can change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pdesym.arrays import Array, Flags, Ints
from pdesym.geometry.rules import OFF_CENTRE, distinct, off_centre
from pdesym.geometry.walls import Walls


@dataclass(frozen=True, eq=False)
class Extrusion:
    """Walls in the coordinates `axes`, which run straight along all other axes."""

    axes: tuple[int, ...]
    walls: Walls

    def sliced(self, axis: int, value: float, slack: Array) -> "Extrusion":
        if axis not in self.axes:
            return self
        at = self.axes.index(axis)
        axes = self.axes[:at] + self.axes[at + 1 :]
        return Extrusion(axes, self.walls.sliced(at, value, slack[axis]) if axes else Walls.none(0))

    def near(self, box: Array, slack: Array) -> "Extrusion":
        return Extrusion(self.axes, self.walls.near((box + np.array([-slack, slack]))[:, self.axes]))

    def crossings(self, x: Array, axis: int, box: Array, slack: Array) -> tuple[Ints, Array]:
        """Where the lines along an axis through the points meet the walls: line numbers, and coordinates."""
        feet = x[:, [other for other in self.axes if other != axis]]
        return self.walls.crossings(feet, self.axes.index(axis), box[:, self.axes], slack[list(self.axes)].min())


@dataclass(frozen=True, eq=False)
class ImplicitDomain:
    """Points have a column for every coordinate. The box is flat along those that are held fixed."""

    box: Array
    slack: Array
    """For each axis, the distance within which two values are the same."""
    member: Callable[[Array], Flags]
    extrusions: tuple[Extrusion, ...]
    surface: Extrusion | None = None
    """If given, the set lies on these walls."""

    @cached_property
    def free(self) -> list[int]:
        return [int(axis) for axis in np.flatnonzero(self.box[1] > self.box[0])]

    @cached_property
    def coupled(self) -> list[int]:
        """The axes along which membership can change."""
        return sorted({axis for extrusion in self.extrusions for axis in extrusion.axes})

    @property
    def separable(self) -> list[int]:
        return [axis for axis in self.free if axis not in self.coupled]

    @cached_property
    def generic(self) -> Array:
        """One ordinary point of the box, as a row."""
        return np.asarray((self.box[0] + off_centre(len(self.slack)) * (self.box[1] - self.box[0]))[None])

    def embedded(self, columns: Array, axes: Sequence[int]) -> Array:
        x = np.repeat(self.generic, len(columns), axis=0)
        x[:, axes] = columns
        return x

    def pruned(self) -> "ImplicitDomain":
        """Without the walls that miss the box. Those that only touch it matter to a surface alone."""
        reach = self.slack if self.surface else -self.slack
        near = {extrusion: extrusion.near(self.box, reach) for extrusion in self.extrusions}
        surface = self.surface and (near.get(self.surface) or self.surface.near(self.box, reach))
        return replace(self, extrusions=tuple(b for b in near.values() if b.walls.exist), surface=surface)

    def sliced(self, axis: int, value: float) -> "ImplicitDomain":
        box = self.box.copy()
        box[:, axis] = value
        cut = {extrusion: extrusion.sliced(axis, value, self.slack) for extrusion in self.extrusions}
        surface = self.surface and (cut.get(self.surface) or self.surface.sliced(axis, value, self.slack))
        return ImplicitDomain(box, self.slack, self.member, tuple(b for b in cut.values() if b.axes), surface)

    def solid(self) -> "ImplicitDomain":
        return replace(self, surface=None)

    def breaks(self, axis: int, values: Sequence[Array]) -> Array:
        """The ends of the box along an axis, with these values between them in order."""
        low, high = self.box[:, axis]
        return distinct(np.concatenate([np.empty(0), *values]), low, high, self.slack[axis])

    def chords(self, x: Array, axis: int) -> tuple[Ints, Array, Array]:
        """The stretches within the set of the lines along an axis through the points: line numbers, starts, stops."""
        found = [b.crossings(x, axis, self.box, self.slack) for b in self.extrusions if axis in b.axes]
        found += [(np.arange(len(x)), np.full(len(x), end)) for end in self.box[:, axis]]
        line, start, stop = stretches(*map(np.concatenate, zip(*found)))
        long = stop - start > self.slack[axis]
        line, start, stop = line[long], start[long], stop[long]
        tests = x[line]
        tests[:, axis] = start + OFF_CENTRE * (stop - start)
        inside = self.member(tests)
        return line[inside], start[inside], stop[inside]

    def planes(self) -> list[tuple[int, float]]:
        """The axis and the position of each plane that holds flat pieces of the surface."""
        assert self.surface
        found = []
        for number, axis in enumerate(self.surface.axes):
            values = self.surface.walls.planes(number)
            if len(self.surface.axes) == 1:
                values = self.surface.crossings(self.generic, axis, self.box, self.slack)[1]
            values = np.sort(values)
            found += [(axis, float(value)) for value in values[np.diff(values, prepend=-np.inf) > self.slack[axis]]]
        return found


def stretches(owner: Ints, at: Array) -> tuple[Ints, Array, Array]:
    """From marks on several lines or curves, the stretches between neighbouring marks: owners, starts, stops."""
    order = np.lexsort((at, owner))
    owner, at = owner[order], at[order]
    same = np.flatnonzero(owner[1:] == owner[:-1])
    return owner[same], at[same], at[same + 1]
