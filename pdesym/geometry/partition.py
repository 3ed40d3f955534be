"""A domain divided into subdomains by the zero sets of some functions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdesym.arrays import Array, Ints
from pdesym.geometry.level_sets import LevelSet, Pattern, Subdomain


@dataclass(frozen=True)
class Partition:
    levels: tuple[LevelSet, ...]
    groups: tuple[tuple[Pattern, ...], ...]
    """The patterns of signs that make up each subdomain."""

    @cached_property
    def subdomains(self) -> list[Subdomain]:
        patterns = [signs for group in self.groups for signs in group]
        return [Subdomain(self.levels, own, tuple(s for s in patterns if s not in own)) for own in self.groups]

    def locate(self, x: Array) -> tuple[Ints, Array]:
        """Each point's subdomain, and where to read it: just off an interface, as the cell across may lack it.

        A point at which a level is exactly zero belongs to its positive side.
        """
        x = np.array(x, dtype=float)
        space = x[:, : self.levels[0].dimension]
        for level in self.levels:
            near = np.abs(level.distance(space)) < level.slack() / 16
            side = np.where(level.value(space[near]) < 0, -1, 1)[:, None]
            space[near] += side * level.slack() / 8 * level.gradient(space[near])
        distances = [level.distance(space) for level in self.levels]
        return np.argmin([subdomain.combine(iter(distances)) for subdomain in self.subdomains], axis=0), x
