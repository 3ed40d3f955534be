import math

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import dblquad, quad

from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Union
from pdesym.problem.places import TYPED, covers, is_empty, quadrature, sample
from pdesym.problem.record import Coordinate, Place, Problem

x, y, z, t = sp.symbols("x y z t", real=True)
PI, HALF = math.pi, sp.S.Half
DISK, HOLE, BALL = Ball((0, 0), 1), Ball((0, 0), 0.5), Ball((0, 0, 0), 1)
SQUARE, CUBE = Box(((-1, 1),) * 2), Box(((-1, 1),) * 3)
PLATE, CAVITY = Difference(SQUARE, HOLE), Difference(CUBE, Ball((0, 0, 0), 0.5))
ELL = Polygon(((0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)))
TRIANGLE = Polygon(((0, 0), (0, 3), (4, 0)))
LENS = 2 * PI / 3 - math.sqrt(3) / 2


def domain(shape, *more):
    """A problem on a shape, with further coordinates of these roles, each in [0, 2]."""
    names = [x, y, z, *sp.symbols("w:30", real=True)]
    coordinates = [Coordinate(name, "space", *ends) for name, ends in zip(names, shape.bounds)]
    for name, role in zip(names[shape.dimension :], more):
        coordinates.append(Coordinate(t if role == "time" else name, role, sp.S.Zero, sp.Integer(2)))
    return Problem(tuple(coordinates), (), (), None if isinstance(shape, Box) else shape)


def draw(problem, place, n=200, box=None):
    return sample(problem, place, n, np.random.default_rng(1), None if box is None else np.array(box, dtype=float))


def measure(problem, place, box=None, order=10):
    return quadrature(problem, place, order, None if box is None else np.array(box, dtype=float)).weight.sum()


SHAPES = {
    "disk": (DISK, PI, 2 * PI),
    "plate": (PLATE, 4 - PI / 4, 8 + PI),
    "annulus": (Difference(DISK, HOLE), 3 * PI / 4, 3 * PI),
    "thin ring": (Difference(DISK, Ball((0, 0), 0.999)), PI * (1 - 0.999**2), 2 * PI * 1.999),
    "ell": (ELL, 3, 8),
    "triangle": (TRIANGLE, 6, 12),
    "lens": (Intersection(DISK, Ball((0.6, 0.8), 1)), LENS, 4 * PI / 3),
    "two disks": (Union(DISK, Ball((1, 0), 1)), 2 * PI - LENS, 8 * PI / 3),
    "inscribed": (Difference(SQUARE, DISK), 4 - PI, 8 + 2 * PI),
    "quarter": (Intersection(DISK, Box(((0, 2), (0, 2)))), PI / 4, 2 + PI / 2),
    "abutting": (Union(SQUARE, Box(((1, 2), (-1, 0)))), 5, 10),
    "overlapping": (Union(SQUARE, Box(((0, 2), (-1, 1)))), 6, 10),
    "shared slant": (Union(TRIANGLE, Polygon(((2, 1.5), (2, -1), (8, -3)))), 6 + 7.5 - 1.5, 3 + 2 + 1 + 40**0.5 + 10),
    "notch": (Difference(SQUARE, Box(((0, 1), (0, 1)))), 3, 8),
    "far and small": (Ball((1000, -1000), 0.01), PI * 1e-4, PI * 0.02),
    "two rods": (Union(Box(((0, 1),)), Box(((2, 4),))), 3, 4),
    "ball": (BALL, 4 * PI / 3, 4 * PI),
    "cavity": (CAVITY, 8 - PI / 6, 24 + PI),
    "cap": (Intersection(BALL, Box(((0.5, 2), (-2, 2), (-2, 2)))), 5 * PI / 24, PI + 0.75 * PI),
    "two balls": (Union(BALL, Ball((0.6, 0, 0.8), 1)), 8 * PI / 3 - 5 * PI / 12, 6 * PI),
    "notched cube": (Difference(CUBE, Box(((0, 1),) * 3)), 7, 24),
}


@pytest.mark.parametrize(("shape", "volume", "area"), SHAPES.values(), ids=SHAPES)
def test_volumes_areas_and_the_divergence_theorem(shape, volume, area):
    problem = domain(shape)
    inner, outer = quadrature(problem, Place(), 10), quadrature(problem, Place(surface=shape), 10)
    assert inner.weight.sum() == pytest.approx(volume, rel=1e-8)
    assert outer.weight.sum() == pytest.approx(area, rel=1e-8)
    low, width = problem.bounds[0], np.ptp(problem.bounds, axis=0)
    rate = np.arange(1, shape.dimension + 1) / width / 2
    flux = (outer.weight * np.exp((outer.x - low) @ rate)) @ outer.normal
    assert flux == pytest.approx(rate * (inner.weight @ np.exp((inner.x - low) @ rate)), rel=1e-7)


@pytest.mark.parametrize("edge", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_samples_are_uniform(name, edge):
    shape = SHAPES[name][0]
    problem, place = domain(shape, "time"), Place(surface=shape if edge else None)
    points, rule = draw(problem, place, 2000), quadrature(problem, place, 6)
    assert len(points.x) == len(np.unique(points.x, axis=0)) == 2000
    assert covers(problem, place, points.x).all()
    share, nodes = ((p.x - problem.bounds[0]) / np.ptp(problem.bounds, axis=0) for p in (points, rule))
    for power in (1, 3):
        expected = np.average(nodes[:, :-1] ** power, axis=0, weights=rule.weight)
        assert (share**power).mean(axis=0) == pytest.approx([*expected, 1 / (power + 1)], abs=0.015)
    assert np.mean((share[:, 0] - 0.5) * (share[:, -1] - 0.5)) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("name", ["plate", "triangle", "two disks", "inscribed", "cavity"])
def test_cells_add_up(name):
    shape, volume, area = SHAPES[name]
    problem = domain(shape)
    cuts = problem.bounds[0] + np.outer(
        [0, 0.371, 1] if shape.dimension > 2 else [0, 0.002, 0.371, 0.74, 1], np.ptp(problem.bounds, axis=0)
    )
    axes = np.arange(shape.dimension)
    cells = [cuts[[np.array(i), np.array(i) + 1], axes] for i in np.ndindex(*[len(cuts) - 1] * shape.dimension)]
    for place, total in ((Place(), volume), (Place(surface=shape), area)):
        parts = [measure(problem, place, cell, 8) for cell in cells]
        assert sum(parts) == pytest.approx(total, rel=1e-6)
        assert [len(draw(problem, place, 20, cell).x) for cell in cells] == [20 * (part > 0) for part in parts]


@pytest.mark.parametrize("shape", [DISK, BALL])
@pytest.mark.parametrize("edge", [False, True])
@pytest.mark.parametrize(("depth", "size"), [(1e-8, 0.3), (1e-3, 0.3), (5e-8, 1e-7), (-1e-8, 0.3)])
def test_slivers_and_tiny_cells(shape, edge, depth, size):
    corner = np.full(shape.dimension, (1 - depth) / math.sqrt(shape.dimension))
    problem, place = domain(shape), Place(surface=shape if edge else None)
    points = draw(problem, place, 50, [corner, corner + size])
    assert len(points.x) == (50 if depth > 0 else 0)
    assert (points.x >= corner).all() and (np.linalg.norm(points.x, axis=1) <= 1 + 1e-10).all()
    if edge:
        assert points.normal == pytest.approx(points.x, abs=1e-12)


@pytest.mark.parametrize(
    ("problem", "place", "expected"),
    [
        (domain(DISK), Place(((x, sp.Rational(3, 5)),)), 1.6),
        (domain(DISK), Place(((x, HALF),), surface=DISK), 2),
        (domain(DISK), Place(((x, sp.S.One),), surface=DISK), 1),
        (domain(DISK), Place(((x, HALF), (y, HALF))), 1),
        (domain(DISK), Place(surface=DISK, predicate=y > HALF), 2 * PI / 3),
        (domain(DISK), Place(surface=DISK, predicate=(y > x) | (y > 0)), 1.25 * PI),
        (domain(DISK), Place(surface=DISK, predicate=x * y > 0), PI),
        (domain(DISK), Place(surface=DISK, predicate=sp.Eq(x, 1)), 0),
        (domain(DISK), Place(inside=Ball((2, 0), 1)), 0),
        (domain(DISK), Place(inside=Ball((1, 0), 1)), LENS),
        (domain(DISK), Place(without=(Place(inside=HOLE),)), 0.75 * PI),
        (domain(PLATE), Place(((x, sp.S.Zero),)), 1),
        (domain(PLATE), Place(((x, sp.S.Zero), (y, sp.S.Zero))), 0),
        (domain(PLATE), Place(surface=PLATE, on=(HOLE,)), PI),
        (domain(PLATE), Place(surface=PLATE, on=(DISK,)), 0),
        (domain(PLATE), Place(surface=PLATE, predicate=sp.Eq(x, 1)), 2),
        (domain(PLATE), Place(surface=PLATE, predicate=sp.Eq(x, 0)), 0),
        (domain(PLATE), Place(surface=PLATE, predicate=x < 1), 6 + PI),
        (domain(PLATE), Place(surface=PLATE, predicate=x >= 1), 2),
        (domain(PLATE), Place(surface=PLATE, predicate=sp.Eq(x**2 + y**2, HALF**2)), PI),
        (domain(PLATE), Place(surface=PLATE, without=(Place(surface=PLATE, predicate=sp.Eq(y, 1) & (x > 0)),)), 7 + PI),
        (domain(TRIANGLE), Place(surface=TRIANGLE, predicate=sp.Eq(3 * x + 4 * y, 12)), 5),
        (domain(SQUARE), Place(surface=Ball((1, 1), 1)), PI / 2),
        (domain(SQUARE), Place(predicate=y > x**2), 4 / 3),
        (domain(SQUARE), Place(predicate=4 * x**2 + 9 * y**2 < 1), PI / 6),
        (domain(SQUARE), Place(predicate=(x - 0.3) ** 2 + y**2 < 1e-8), PI * 1e-8),
        (domain(SQUARE), Place(((y, sp.S.One),), predicate=sp.sin(10 * x) > 0), 1),
        (domain(SQUARE), Place(predicate=x + y > 2), 0),
        (domain(BALL), Place(((z, HALF),)), 0.75 * PI),
        (domain(BALL), Place(((y, HALF),), surface=BALL), math.sqrt(3) * PI),
        (domain(BALL), Place(surface=BALL, predicate=x > HALF), PI),
        (domain(CAVITY), Place(surface=CAVITY, predicate=sp.Eq(z, -1)), 4),
        (domain(CAVITY), Place(((x, sp.S.One), (y, HALF)), surface=CAVITY), 2),
        (domain(DISK, "space"), Place(surface=DISK), 4 * PI),
        (domain(DISK, "space"), Place(surface=DISK, predicate=z < 1 + x), 2 * PI),
        (domain(DISK, "space"), Place(((z, sp.S.Zero),)), PI),
        (domain(DISK, "space", "time"), Place(((t, sp.S.Zero),), predicate=(z < HALF) | (z > 1)), 1.5 * PI),
    ],
)
def test_pins_guards_and_regions(problem, place, expected):
    assert measure(problem, place, order=12) == pytest.approx(expected, rel=1e-6)
    assert is_empty(problem, place) == (expected == 0)
    points = draw(problem, place).x
    assert (len(points) > 0) == (expected > 0)
    assert covers(problem, place, points).all()


def test_smooth_integrands_converge_to_rounding():
    inner, outer = (quadrature(domain(DISK), Place(surface=edge), 16) for edge in (None, DISK))
    over_disk = dblquad(lambda r, a: r * np.cos(3 * r * np.cos(a) + r * np.sin(a) + 1), 0, 2 * PI, 0, 1, epsabs=1e-13)
    over_circle = quad(lambda a: np.cos(3 * np.cos(a) + np.sin(a) + 1), 0, 2 * PI, epsabs=1e-13)
    assert inner.weight @ np.cos(inner.x @ [3, 1] + 1) == pytest.approx(over_disk[0], abs=1e-12)
    assert outer.weight @ np.cos(outer.x @ [3, 1] + 1) == pytest.approx(over_circle[0], abs=1e-12)


def test_twenty_dimensions():
    ball = Ball((0,) * 20, 1)
    orthant = Intersection(ball, Box(((0, 1),) * 20))
    for shape in (ball, orthant):
        radii = np.linalg.norm(draw(domain(shape), Place(), 2000).x, axis=1)
        assert np.sort(radii**20) == pytest.approx(np.linspace(0, 1, 2000), abs=0.01)
    edge = draw(domain(ball), Place(surface=ball), 2000)
    assert edge.normal == pytest.approx(edge.x)
    assert (edge.x**4).mean() == pytest.approx(3 / (20 * 22), rel=0.03)
    assert measure(domain(ball), Place(), order=2) == pytest.approx(PI**10 / math.factorial(10))
    assert measure(domain(ball), Place(surface=ball), order=2) == pytest.approx(20 * PI**10 / math.factorial(10))
    assert not is_empty(domain(Union(ball, Ball((1,) * 20, 1))), Place())
    assert measure(domain(Box(((0, 1),) * 20)), Place(predicate=x < HALF), order=2) == pytest.approx(0.5)


def test_a_guard_may_mix_scales_and_time():
    problem = domain(Box(((0, 1e-9),)), "time")
    points = draw(problem, Place(predicate=t < 10**9 * x), 1000).x
    assert points.mean(axis=0) / [1e-9, 1] == pytest.approx([2 / 3, 1 / 3], abs=0.01)


def test_covers_takes_the_boundary_and_nothing_beyond():
    points = [[0.3, 0.4, 0], [1, 1, 2], [0.3, 0.39999, 1], [1.00001, 0, 1], [1, 0, 2.00001], [np.nan, 0, 0]]
    assert covers(domain(PLATE, "time"), Place(), points).tolist() == [True, True, False, False, False, False]
    rounded = draw(domain(DISK), Place(surface=DISK)).x.astype(np.float32)
    assert covers(domain(DISK), Place(), rounded, TYPED).all()
    assert not covers(domain(DISK), Place(), rounded * 1.0001, TYPED).any()
