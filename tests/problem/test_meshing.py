import os
import signal
import time
from math import pi, sqrt

import basix
import numpy as np
import pytest

import pdesym
from pdesym.errors import PdesymError, SpecError
from pdesym.geometry import cad
from pdesym.geometry.isolation import isolated
from pdesym.geometry.mesh import Mesh, barycentric, lagrange
from pdesym.problem.meshing import cells_in, facets_in, geometry_error, mesh_of, why_not_meshed

SQUARE, CUBE = "space x, y in [-1, 1]", "space x, y, z in [-1, 1]"


def spec(domain, *lines):
    return pdesym.parse("\n".join([domain, "field u", *(lines or ["lap(u) = 0"])]))


def volumes(mesh):
    element = lagrange(mesh.dimension, mesh.degree)
    points, weights = basix.make_quadrature(element.cell_type, 3 * mesh.degree)
    slopes = element.tabulate(1, points)[1:, :, :, 0]
    return np.abs(np.linalg.det(np.einsum("ipn,cnd->cpid", slopes, mesh.nodes)) @ weights)


def area(problem, place, mesh):
    """Of the facets in the place, on the boundary and inside."""
    element, total = lagrange(mesh.dimension, mesh.degree), 0
    points, weights = basix.make_quadrature(lagrange(mesh.dimension - 1, 1).cell_type, 3 * mesh.degree)
    for facets in mesh.facets[:2]:
        chosen = facets[facets_in(problem, place, mesh, facets)]
        for side in range(mesh.dimension + 1):
            corners = np.delete(np.eye(mesh.dimension + 1)[:, 1:], side, 0)
            slopes = element.tabulate(1, barycentric(points) @ corners)[1:, :, :, 0]
            nodes = mesh.nodes[chosen.cells[chosen.sides == side]]
            tangents = np.einsum("ji,ipn,cnd->cpjd", corners[1:] - corners[0], slopes, nodes)
            total += (np.sqrt(np.linalg.det(tangents @ tangents.swapaxes(2, 3))) @ weights).sum()
    return total


@pytest.mark.parametrize(
    ("domain", "volume", "surface"),
    [
        ("space x, y in disk([1e5, 0], 2) - disk([1e5, 0.5], 1)", 3 * pi, 6 * pi),
        ("space x, y in polygon([0, 0], [0, 3e-9], [4e-9, 0])", 6e-18, 12e-9),
        ("space x, y in polygon([0, 0], [0, 1], [1, 0]) + polygon([1, 0], [1, 1], [0, 1])", 1, 4),
        ("space x, y, z in ball([0, 0, 0], 1) & box(x = [-1, 1], y = [-1, 1], z = [0, 1])", 2 * pi / 3, 3 * pi),
        ("space x, y in disk([0, 0], 1), z in [0, 3]", 3 * pi, 8 * pi),
    ],
)
def test_a_mesh_has_the_volume_and_the_surface_of_its_domain(domain, volume, surface, capfd):
    problem = spec(domain, "lap(u) = 0", "u = 0 on boundary")
    mesh = mesh_of(problem, np.inf, 6, 1.5)
    assert volumes(mesh).sum() == pytest.approx(volume, rel=1e-5, abs=0)
    assert sum(area(problem, e.place, mesh) for e in problem.equations[1:]) == pytest.approx(surface, rel=1e-5, abs=0)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("domain", "condition", "volume"),
    [
        (SQUARE, "0.2^2 < x^2 + y^2 < 0.5^2", 0.21 * pi),
        (SQUARE, "2*sqrt((x - 1)^2 + y^2) < 1", pi / 8),
        (SQUARE, "x^2 + x*y + y^2 > 0.25", 4 - pi / 2 / sqrt(3)),
        (SQUARE, "abs(x) + abs(y) < 0.5", 0.5),
        (SQUARE, "(x - 0.5)*(y - 0.5) > 0", 2.5),
        (SQUARE, "sin(pi*x/0.8) > 0 or y > 0.5", 2.5),
        (CUBE, "x + y + z > 2", 1 / 6),
        (CUBE, "x^2 + z^2 < 0.25 and y > 0", pi / 4),
        (CUBE, "x^2 + y^2 + z^2 < 0.25", pi / 6),
        (CUBE, "x^2/0.5^2 + y^2/0.6^2 + z^2/0.7^2 < 1", 0.28 * pi),
    ],
)
def test_cells_follow_a_jump(domain, condition, volume):
    problem = spec(domain, f"lap(u) = (if {condition} then 1 else 0)")
    region = spec(domain, f"lap(u) = 0 in {condition}")
    mesh = mesh_of(problem, 1, 5, 1.5)
    inside = np.any([cells_in(region, equation.place, mesh) for equation in region.equations], axis=0)
    assert volumes(mesh)[inside].sum() == pytest.approx(volume, rel=2e-4)


@pytest.mark.parametrize(
    ("domain", "place", "expected"),
    [
        (SQUARE, "y = 1 and x > 0.3", 0.7),
        (SQUARE, "x = 0.3", 2),
        (CUBE, "z = 1 and x^2 + y^2 < 0.25", pi / 4),
        (CUBE, "z = 0.3 and x > 0.5", 1),
        ("space x, y in disk([0, 0], 1)", "boundary and y > 0.5", 2 * pi / 3),
        ("space x, y in disk([0, 0], 1)", "y = 0.6", 1.6),
        ("shape a = box(x = [0, 1], y = [0, 1])\nspace x, y in a + box(x = [1, 3], y = [0, 0.5])", "a", 3.5),
    ],
)
def test_facets_follow_a_place(domain, place, expected):
    problem = spec(domain, "lap(u) = 0", f"u = 0 on {place}")
    assert area(problem, problem.equations[1].place, mesh_of(problem, 1, 6)) == pytest.approx(expected, rel=1e-4)


def test_an_interface_between_fields_is_made_of_inner_facets():
    problem = pdesym.parse(
        f"shape a = disk([0, 0], 0.5), b = domain - a\n{SQUARE}\nfield u in a, v in b\n"
        "lap(u) = 0\nlap(v) = 0\nu = v on a & b"
    )
    assert area(problem, problem.equations[2].place, mesh_of(problem, 1, 6)) == pytest.approx(pi, rel=1e-5)


def test_boundary_data_leave_the_inside_alone():
    problem = spec(CUBE, "lap(u) = 0", "u = (if x^2 + y^2 < 0.04 then 1 else 0) on z = 1")
    vertices = mesh_of(problem, 2, 2).vertices
    assert set(vertices[np.isclose(np.hypot(*vertices.T[:2]), 0.2), 2].round(9)) == {1}


@pytest.mark.parametrize(
    ("domain", "line", "point"),
    [
        (SQUARE, "u(0.3, 0.4) = 0", [0.3, 0.4]),
        (SQUARE, "u(1, 0.4) = 0", [1, 0.4]),
        (CUBE, "lap(u) = delta(x - 0.3)*delta(y)*delta(2*z - 1)", [0.3, 0, 0.5]),
        (CUBE, "u_n = delta(x - 0.3)*delta(y) on z = 1", [0.3, 0, 1]),
    ],
)
def test_a_special_point_is_a_vertex(domain, line, point):
    mesh = mesh_of(spec(domain, line), 1, 3)
    assert mesh.degree == 1
    assert np.abs(mesh.vertices - point).sum(1).min() < 1e-12


@pytest.mark.parametrize("domain", [SQUARE, CUBE])
def test_periodic_sides_have_the_same_vertices(domain):
    problem = spec(domain, "periodic x, y", "lap(u) = (if (x - 0.8)^2 + (y - 0.2)^2 < 0.25 then 1 else 0)")
    vertices = mesh_of(problem, 2, 1).vertices.round(8)
    for axis in (0, 1):
        low, high = ({*map(tuple, np.delete(vertices[vertices[:, axis] == end], axis, 1))} for end in (-1, 1))
        assert low == high != set()


def test_periodic_sides_that_differ_are_refused():
    problem = spec("space x, y in box(x = [0, 1], y = [0, 1]) - disk([0, 0.5], 0.2)", "periodic x", "lap(u) = 0")
    with pytest.raises(SpecError, match=r":1:7: error: x is periodic, but"):
        mesh_of(problem, 1, 2)


def test_tiny_facets_beside_a_corner_keep_their_side():
    problem = spec("space x, y in disk([0, 0], 1) & box(x = [0, 2], y = [-2, 2])", "u = 0 on x = 0", "u_n = 0 on rest")
    coarse = mesh_of(problem, 2, 3)
    element, outer = lagrange(2, 3), coarse.facets[0]
    on_chord = np.abs(coarse.centres_of(outer)[:, 0]) < 1e-9
    for cell, side, is_flat in zip(outer.cells, outer.sides, on_chord):
        for end in np.delete(np.arange(3), side):
            corner = np.eye(3)[end, 1:]
            nodes = element.tabulate(0, corner + 1e-8 * (element.points - corner))[0, :, :, 0] @ coarse.nodes[cell]
            tiny = Mesh(nodes[:3], np.array([[0, 1, 2]]), nodes[None], 3)
            facet = tiny.facets[0][tiny.facets[0].sides == side]
            assert [facets_in(problem, e.place, tiny, facet)[0] for e in problem.equations] == [is_flat, not is_flat]


@pytest.mark.parametrize("domain", ["space x, y in disk([0, 0], 2)", "space x, y in [-3, 3]"])
def test_the_geometry_error_is_that_of_a_chord(domain):
    problem = spec(domain, "lap(u) = (if x^2 + y^2 < 4 then 1 else 0)")
    mesh = mesh_of(problem, 0.5, 1)
    count = np.isclose(np.hypot(*mesh.vertices.T), 2).sum()
    assert geometry_error(problem, mesh) == pytest.approx(1 - np.cos(pi / count), rel=0.1)
    assert geometry_error(problem, mesh_of(problem, 0.5, 6)) < 1e-8


@pytest.mark.parametrize(("jump", "reason"), [("y > sin(x)", "not a plane"), ("x > t", "moves"), ("u > x", None)])
def test_a_jump_that_no_mesh_follows_is_named(jump, reason):
    found = why_not_meshed(spec(SQUARE, "time t in [0, 1]", f"u_t = (if {jump} then 1 else 0)"))
    assert found is None if reason is None else reason in found.message and found.position.line == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_crash_or_a_hang_in_the_mesher_is_an_error(monkeypatch):
    monkeypatch.setattr(cad, "_attempt", lambda *_: signal.raise_signal(signal.SIGKILL))
    with pytest.raises(SpecError, match=r":1:7: error: this domain will not mesh: the mesher crashed"):
        mesh_of(spec(SQUARE), 1, 1)
    with pytest.raises(PdesymError, match="did not finish"):
        isolated(lambda: time.sleep(10), 0.1)
