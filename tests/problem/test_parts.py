"""Swept, moved and repeated shapes, and parts from Gmsh and STEP files."""

from math import pi, sqrt

import basix
import numpy as np
import pytest
from scipy.special import ellipe

import pdesym
from pdesym.errors import SpecError
from pdesym.geometry.isolation import isolated
from pdesym.geometry.mesh import lagrange
from pdesym.geometry.untangling import volumes_of
from pdesym.language import parse_expression, to_spec
from pdesym.problem import places
from pdesym.problem.meshing import cells_in, facets_in, geometry_error, mesh_of
from pdesym.problem.record import Place

PLATE = "box(x = [0, 3], y = [0, 2])"
TRIANGLE = "polygon([0, 0], [3, 0], [0, 4])"
SHAPES = [
    (2, "ellipse([1, 2], [2, 1])", 2 * pi, 8 * ellipe(0.75)),
    (2, "move(turn(ellipse([1, 2], [1, 2]), 0.3), [5, 0])", 2 * pi, 8 * ellipe(0.75)),
    (2, "turn(ellipse([0, 0], [2, 1]), pi/2) & box(x = [0, 1], y = [0, 2])", pi / 2, 3 + 2 * ellipe(0.75)),
    (2, f"turn({PLATE}, pi/5)", 6, 10),
    (2, f"{PLATE} - repeat(repeat(disk([0.25, 0.2], 0.1), 6, [0.5, 0]), 5, [0, 0.4])", 6 - 0.3 * pi, 10 + 6 * pi),
    (2, "disk([0, 0], 2) - repeat(disk([1, 0], 0.2), 7, 2*pi/7)", 3.72 * pi, 6.8 * pi),
    (2, "disk([5, 1], 2) - repeat(disk([6, 1], 0.2), 3, pi/2, about = [5, 1])", 3.88 * pi, 5.2 * pi),
    (3, "revolve(box(x = [1, 2], y = [0, 1]), 4*pi/3)", 2 * pi, 8 * pi + 2),
    (3, "cylinder([1, 0, 0], [2, 2, 2], 0.5)", 0.75 * pi, 3.5 * pi),
    (3, "box(x = [0, 2], y = [0, 2], z = [0, 2]) - cylinder([0, 1, 1], [2, 1, 1], 0.5)", 8 - pi / 2, 24 + 1.5 * pi),
    (3, f"extrude({PLATE} - disk([1, 1], 0.5), [1, 3])", 12 - pi / 2, 32 + 1.5 * pi),
    (3, f"turn(extrude({TRIANGLE}, [0, 1]), 1, [1, 1, 0])", 6, 24),
    (3, "move(revolve(polygon([1, 0], [4, 0], [1, 4])), [1, 2, 3])", 24 * pi, 48 * pi),
    (3, "revolve(box(x = [0, 1], y = [0, 2]) - disk([0, 0], 0.5))", 2 * pi - pi / 12, 6.25 * pi),
]


def spec(dimension, shape, *lines, **files):
    head = [f"shape part = {shape}", f"space {', '.join('xyz'[:dimension])} in part", "field u", "lap(u) = 0"]
    return pdesym.parse("\n".join([*head, *lines]), files={n.replace("_", "."): text for n, text in files.items()})


def measure(problem, place):
    return places.quadrature(problem, place, 12).weight.sum()


def printed(problem):
    return pdesym.parse(to_spec(problem), files=problem.source.files)


@pytest.mark.parametrize(("dimension", "shape", "volume", "surface"), SHAPES)
def test_a_shape_has_its_volume_surface_and_normals(dimension, shape, volume, surface):
    problem = spec(dimension, shape, "u = 0 on boundary")
    side = problem.equations[1].place
    rule = places.quadrature(problem, side, 12)
    assert measure(problem, Place()) == pytest.approx(volume, rel=1e-6)
    assert rule.weight.sum() == pytest.approx(surface, rel=1e-6)
    assert rule.weight @ (rule.x * rule.normal).sum(1) == pytest.approx(dimension * volume, rel=1e-6)

    low, high = problem.bounds
    x = np.random.default_rng(0).uniform(low, high, (20_000, dimension))
    assert places.covers(problem, Place(), x).mean() * (high - low).prod() == pytest.approx(volume, rel=0.06)
    sample = places.sample(problem, side, 2000, np.random.default_rng(0))
    assert len(sample.x) == 2000
    assert sample.x.mean(0) == pytest.approx(rule.weight @ rule.x / surface, abs=0.1 * (high - low).max())
    assert not places.covers(problem, Place(), sample.x + 1e-7 * sample.normal).any()
    for point, normal in zip(sample.x[::400], sample.normal[::400]):
        piece, values = problem.shape.piece_at(point)
        found = [float(part.subs(dict(zip(piece.parameters, values)))) for part in (*piece.point, *piece.normal)]
        assert found == pytest.approx([*point, *normal], abs=1e-8)
    assert printed(problem) == problem


def test_a_cone_is_meshed_and_its_axis_is_inside_it():
    problem = spec(3, f"revolve({TRIANGLE})")
    mesh = mesh_of(problem, 10, 4)
    points, weights = basix.make_quadrature(basix.CellType.tetrahedron, 9)
    slopes = lagrange(3, 4).tabulate(1, points)[1:, :, :, 0]
    jacobians = np.linalg.det(np.einsum("ipn,cnd->cpid", slopes, mesh.nodes))
    assert (jacobians * jacobians[:, :1] > 0).all()
    assert np.abs(jacobians @ weights).sum() == pytest.approx(12 * pi, rel=1e-3)
    assert measure(problem, Place(surface=problem.shape)) == pytest.approx(24 * pi, rel=1e-8)
    axis = np.array([[0, y, 0] for y in (-1, 0, 2, 4, 5)], float)
    assert problem.shape.contains(axis).tolist() == [False, True, True, True, False]
    assert problem.shape.on_boundary(axis).tolist() == [False, True, False, True, False]


def test_a_named_profile_selects_the_wall_that_it_sweeps():
    problem = spec(
        3, "extrude(plate, [0, 2])", f"shape plate = {PLATE} - hole, hole = disk([1, 1], 0.01)", "u = 1 on hole"
    )
    assert not places.is_empty(problem, problem.equations[1].place)
    assert printed(problem) == problem


def test_a_rule_follows_a_curve_that_no_mesh_can():
    problem = spec(2, "ellipse([0, 0], [2, 1])", "u = 0 on boundary and y > sin(x)")
    assert places.quadrature(problem, problem.equations[1].place, 200).weight.sum() == pytest.approx(
        4 * ellipe(0.75), rel=0.01
    )


def test_a_spec_keeps_its_own_use_of_the_new_names():
    lines = "let move(s) = 2*s", "let turn = 3", "u = turn(x + 1) on cylinder and move(x) < 1", "u_x = 1 in move(x) > 1"
    problem = spec(2, "disk([0, 0], 2) - cylinder", "shape cylinder = Turn(ellipse([0, 0], [1, 0.5]), 1)", *lines)
    assert str(problem.equations[1].rhs) == "3*x + 3"


def test_verify_proves_and_refutes_on_a_curved_wall():
    lines = "space x, y in ellipse([0, 0], [2, 1])", "field u", "lap(u) = 5/2", "u = 1 on boundary"
    assert pdesym.verify(pdesym.parse("\n".join([*lines, "exact u = x^2/4 + y^2"]))).verdict == "proved"
    assert pdesym.verify(pdesym.parse("\n".join([*lines, "exact u = x^2/2 + 3*y^2/4"]))).verdict == "refuted"


def gmsh(points, names, elements):
    """Format 2.2. An element is its type, its group's number, and its nodes."""
    sections = {
        "PhysicalNames": [f'{dimension} {i} "{name}"' for i, (dimension, name) in enumerate(names, 1)],
        "Nodes": [" ".join(map(str, (i, *point, 0)[:4])) for i, point in enumerate(points, 1)],
        "Elements": [" ".join(map(str, (i, kind, 2, tag, tag, *n))) for i, (kind, tag, *n) in enumerate(elements, 1)],
    }
    body = "".join(f"${name}\n{len(rows)}\n" + "\n".join(rows) + f"\n$End{name}\n" for name, rows in sections.items())
    return f"$MeshFormat\n2.2 0 8\n$EndMeshFormat\n{body}".encode()


FRAME = gmsh(
    [(0, 0), (3, 0), (3, 3), (0, 3), (1, 1), (2, 1), (2, 2), (1, 2)],
    [(1, "hot"), (1, "inner wall"), (2, "foot"), (2, "arch")],
    [
        *[(1, 1, 4, 1), (1, 2, 5, 6), (1, 2, 7, 6)],
        *[(3, 3, 1, 2, 6, 5), (3, 4, 2, 3, 7, 6), (3, 4, 3, 4, 8, 7), (2, 4, 4, 1, 5), (2, 4, 4, 8, 5)],
    ],
)
TETRAHEDRA = gmsh(
    [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, -2)],
    [(2, "hot"), (3, "top"), (3, "foot")],
    [(2, 1, 2, 3, 4), (4, 2, 1, 2, 3, 4), (4, 3, 1, 2, 3, 5)],
)


@pytest.mark.parametrize("line", ["", "u_x = 0 in x > 0.5"])
@pytest.mark.parametrize(
    ("dimension", "content", "expected"), [(2, FRAME, [32, 6, 26, 8]), (3, TETRAHEDRA, [4, 2 * sqrt(3), 18, 8 / 3])]
)
def test_a_gmsh_part_has_its_groups(dimension, content, expected, line):
    lines = "u = 1 on part.hot", "u = 0 on rest", "u_y = 0 in part.foot", line
    problem = spec(dimension, 'mesh("a.msh", scale = 2)', *lines, a_msh=content)
    whole, hot, rest, foot = (equation.place for equation in problem.equations[:4])
    assert [measure(problem, place) for place in (whole, hot, rest, foot)] == pytest.approx(expected)
    mesh = mesh_of(problem, 100, 3)
    assert line or len(mesh) == (8 if dimension == 2 else 2)
    volumes = np.abs(np.linalg.det(mesh.nodes[:, 1:] - mesh.nodes[:, :1])) / (2 if dimension == 2 else 6)
    assert [volumes[cells_in(problem, place, mesh)].sum() for place in (whole, foot)] == pytest.approx(expected[::3])
    on_hot, on_rest = (facets_in(problem, place, mesh, mesh.facets[0]) for place in (hot, rest))
    assert on_hot.any()
    assert (on_hot != on_rest).all()
    assert printed(problem) == problem
    assert parse_expression(problem, "integral(u on part.hot)")


# A triangle under y = 1 - x^2, and a tetrahedron with the middle of one edge moved by (0.1, 0.1, 0).
PARABOLA = [(-1, 0), (1, 0), (0, -2), (0, 1), (0.5, -1), (-0.5, -1)]
BULGE = [*np.eye(4)[:, 1:], (0.5, 0, 0), (0.6, 0.6, 0), (0, 0.5, 0), (0, 0, 0.5), (0, 0.5, 0.5), (0.5, 0, 0.5)]
ARCH = [(0, 0), (2, 0), (2, 1), (0, 1), (1, 0), (2, 0.5), (1, 1.3), (0, 0.5)]
BRICK = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
HOUSE = [*BRICK, (0.5, 0, 2), (0.5, 1, 2), (2, 0.5, 0.5)]
CURVED = gmsh(PARABOLA, [(1, "roof"), (2, "all")], [(8, 1, 1, 2, 4), (9, 2, *range(1, 7))])


@pytest.mark.parametrize(
    ("points", "elements", "volume"),
    [
        (PARABOLA, [(9, 1, *range(1, 7))], 10 / 3),
        (ARCH, [(16, 1, *range(1, 9))], 2.4),
        (BULGE, [(11, 1, *range(1, 11))], 0.2),
        (HOUSE, [(5, 1, *range(1, 9)), (6, 1, 5, 6, 9, 8, 7, 10), (7, 1, 2, 3, 7, 6, 11)], 11 / 6),
    ],
    ids=["triangle6", "quad8", "tetra10", "hexahedron, prism and pyramid"],
)
def test_every_kind_of_gmsh_cell_has_its_volume(points, elements, volume):
    dimension = len(points[0])
    content = gmsh(points, [(dimension, "all")], elements)
    problem = spec(dimension, 'turn(mesh("a.msh"), 1)', "u = 0 on boundary", a_msh=content)
    mesh, rule = mesh_of(problem, 9, 3), places.quadrature(problem, problem.equations[1].place, 12)
    assert volumes_of(mesh)[0].sum() == pytest.approx(volume)
    assert rule.weight @ (rule.x * rule.normal).sum(1) == pytest.approx(dimension * volume)
    assert facets_in(problem, problem.equations[1].place, mesh, mesh.facets[0]).all()


def test_a_curved_gmsh_wall_has_its_points_and_normals():
    problem = spec(2, 'mesh("a.msh")', "u = 0 on part.roof", a_msh=CURVED)
    x, y = (points := np.random.default_rng(0).uniform(-1.2, 1.2, (3000, 2))).T
    assert (problem.shape.contains(points) == ((y > 2 * abs(x) - 2) & (y < 1 - x**2))).all()
    sample = places.sample(problem, problem.equations[1].place, 50, np.random.default_rng(0))
    x, y = sample.x.T
    assert y == pytest.approx(1 - x**2)
    assert sample.normal == pytest.approx(np.column_stack([2 * x, x**0]) / np.hypot(2 * x, 1)[:, None])
    assert measure(problem, problem.equations[1].place) == pytest.approx(sqrt(5) + np.arcsinh(2) / 2)
    assert printed(problem) == problem


@pytest.mark.parametrize(("content", "point"), [(CURVED, (0.4, 0.7)), (TETRAHEDRA, (0.2, 0.3, 0.1))])
def test_a_gmsh_part_s_own_cells_are_split_at_a_point(content, point):
    plain, pinned = (spec(len(point), 'mesh("a.msh")', line, a_msh=content) for line in ("", f"u{point} = 0"))
    before, after = mesh_of(plain, 9, 3), mesh_of(pinned, 9, 3)
    assert np.abs(after.vertices - point).sum(1).min() < 1e-9
    assert len(after.vertices) == len(before.vertices) + len(point)
    assert volumes_of(after)[0].sum() == pytest.approx(volumes_of(before)[0].sum())


def test_three_hundred_holes_are_one_line():
    holes = "shape holes = repeat(repeat(disk([0.5, 0.5], 0.3), 20, [1, 0]), 15, [0, 1])"
    problem = spec(2, "box(x = [0, 20], y = [0, 15]) - holes", holes, "u = 0 on holes")
    mesh = mesh_of(problem, 10, 6)
    assert volumes_of(mesh)[0].sum() == pytest.approx(300 - 27 * pi, rel=1e-5)
    is_hole = (np.abs(mesh.centres_of(mesh.facets[0]) - [10, 7.5]) < [9.9, 7.4]).all(1)
    assert (facets_in(problem, problem.equations[1].place, mesh, mesh.facets[0]) == is_hole).all()
    assert printed(problem) == problem


def test_a_notch_keeps_its_own_side_where_it_continues_another():
    notch, step = "box(x = [1, 2], y = [1, 2])", "polygon([0, 0], [3, 0], [3, 1], [2, 1], [2, 2], [0, 2])"
    problem = spec(2, f"{step} - {notch}", f"u = 0 on {notch}")
    mesh = mesh_of(problem, 10, 1)
    facets = mesh.facets[0][facets_in(problem, problem.equations[1].place, mesh, mesh.facets[0])]
    assert np.abs(np.diff(mesh.vertices[mesh.corners_of(facets)], axis=1)).sum() == pytest.approx(2)


def test_a_thin_bent_pipe_has_few_cells_and_none_folds():
    problem = spec(3, "revolve(disk([2, 0], 0.7) - disk([2, 0], 0.55), pi/2)")
    volumes, is_folded = volumes_of(mesh := mesh_of(problem, 2, 6))
    assert len(mesh) < 600
    assert not is_folded.any()
    assert volumes.sum() == pytest.approx(pi**2 * (0.7**2 - 0.55**2), rel=1e-4)
    assert geometry_error(problem, mesh) < 1e-3
    assert mesh.vertices.min(0)[::2] == pytest.approx([0, 0], abs=1e-9)


def test_a_group_moves_with_its_part_and_may_have_any_name():
    problem = spec(2, 'turn(mesh("a.msh"), pi/2)', 'u = 1 on part."inner wall"', a_msh=FRAME)
    rule = places.quadrature(problem, problem.equations[1].place, 4)
    assert [rule.weight.sum(), *rule.weight @ rule.x] == pytest.approx([2, -2.5, 3.5])
    assert printed(problem) == problem


@pytest.fixture(scope="module")
def sleeve(tmp_path_factory):
    """A tube in millimetres, of two bodies."""
    path = tmp_path_factory.mktemp("step") / "sleeve.step"

    def write():
        from netgen import occ

        tubes = [occ.Cylinder((0, 0, z), occ.Z, 20, 15) - occ.Cylinder((0, 0, z), occ.Z, 10, 15) for z in (0, 15)]
        tubes[0].solids.name, tubes[1].faces.Max(occ.Z).name = "foot", "lid"
        occ.Compound(tubes).WriteStep(str(path))

    isolated(write, 60)
    return path.read_bytes()


def test_a_step_part_meets_exact_shapes_and_has_its_groups(sleeve):
    lines = (
        "u = 1 on disk([0, 0], 0.01)",
        "u = 2 on part.lid",
        "u = 3 on z = 0",
        "u = 4 on rest",
        "u_x = 0 in part.foot",
    )
    problem = spec(3, 'mesh("a.step", scale = 0.001)', *lines, "output edge = u(0.012, 0.016, 0.01)", a_step=sleeve)
    assert problem.bounds.tolist() == [[-0.02, -0.02, 0], [0.02, 0.02, 0.03]]
    assert measure(problem, problem.equations[1].place) == pytest.approx(6e-4 * pi, rel=1e-7)
    mesh = mesh_of(problem, 1, 2)
    x = mesh.centres_of(mesh.facets[0])
    is_flat = np.isclose(x[:, 2], [[0.03], [0]], atol=1e-12)
    is_bore = ~is_flat.any(0) & (np.hypot(x[:, 0], x[:, 1]) < 0.015)
    for equation, expected in zip(problem.equations[1:], [is_bore, *is_flat, ~is_flat.any(0) & ~is_bore]):
        assert (facets_in(problem, equation.place, mesh, mesh.facets[0]) == expected).all()
    assert (cells_in(problem, problem.equations[5].place, mesh) == (mesh.centres[:, 2] < 0.015)).all()
    x = np.random.default_rng(0).uniform(*problem.bounds * 1.1 - [0, 0, 0.001], (3000, 3))
    radius = np.hypot(x[:, 0], x[:, 1])
    assert (problem.shape.contains(x) == ((abs(radius - 0.015) < 0.005) & (abs(x[:, 2] - 0.015) < 0.015))).all()
    assert printed(problem) == problem


def test_verify_leaves_a_step_part_s_curved_wall_undecided(sleeve):
    lines = "u = log(100) on disk([0, 0], 10)", "exact u = log(x^2 + y^2)"
    result = pdesym.verify(spec(3, 'mesh("a.step")', *lines, a_step=sleeve), seconds=1)
    assert result.verdict == "undecided"
    assert "no exact parametrisation" in str(result)


@pytest.mark.parametrize("binary", [False, True])
def test_a_gmsh_file_of_format_4_has_its_groups(binary, tmp_path):
    import meshio

    (tmp_path / "a.msh").write_text(
        '$MeshFormat\n4.1 0 8\n$EndMeshFormat\n$PhysicalNames\n3\n1 1 "hot"\n1 2 "edge"\n2 3 "body"\n'
        "$EndPhysicalNames\n$Entities\n0 1 1 0\n1 0 0 0 3 4 0 2 1 2 0\n1 0 0 0 3 4 0 1 3 0\n$EndEntities\n"
        "$Nodes\n2 3 1 3\n1 1 0 2\n1\n2\n3 0 0\n0 4 0\n2 1 0 1\n3\n0 0 0\n$EndNodes\n"
        "$Elements\n2 2 1 2\n1 1 1 1\n1 1 2\n2 1 2 1\n2 1 2 3\n$EndElements\n"
    )
    if binary:
        meshio.gmsh.write(tmp_path / "a.msh", meshio.gmsh.read(tmp_path / "a.msh"))
    line = f"u = 1 on part.{'hot' if binary else 'edge'}"
    problem = spec(2, 'mesh("a.msh")', line, a_msh=(tmp_path / "a.msh").read_bytes())
    assert [measure(problem, equation.place) for equation in problem.equations] == pytest.approx([6, 5])


def test_an_stl_part_is_scaled_and_meshed():
    import trimesh

    outer, cavity = trimesh.creation.box([30, 20, 10]), trimesh.creation.box([5, 5, 4])
    cavity.invert()
    problem = spec(3, 'mesh("a.stl", scale = 0.1)', a_stl=(outer + cavity).export(file_type="stl"))
    mesh = mesh_of(problem, 10, 2)
    assert np.abs(np.linalg.det(mesh.nodes[:, 1:] - mesh.nodes[:, :1])).sum() / 6 == pytest.approx(5.9)
    assert printed(problem) == problem


@pytest.mark.parametrize(
    ("shape", "line", "message"),
    [
        ('mesh("a.msh")', "u = 1 on part.hott", r":5:10: error: a.msh has no group named hott[\s\S]*hot"),
        ('mesh("a.msh")', "u = 1 in part.hot", ":5:10: error: part.hot is a piece of boundary"),
        ('mesh("a.msh")', "u = part.hot", ":5:5: error: expected a value"),
        ('mesh("a.msh")', "u = np.sin(x)", ":5:7: error: unexpected '.'"),
        ('mesh("a.msh", scale = -1)', "", ":1:14: error: the scale is -1"),
        ('mesh("cut.msh")', "", ":1:14: error: cut.msh is not a readable Gmsh file"),
        ('mesh("few.msh")', "", ":1:14: error: few.msh is not a readable Gmsh file, or is cut short"),
        ('mesh("cut.step")', "", ":1:14: error: cut.step is not a readable STEP file"),
        ("disk([0, 0], 1)", "u = 1 on part.hot", ":5:10: error: part has no groups"),
        ("ellipse([0, 0], [1, 0])", "", ":1:14: error: an ellipse has"),
        ("repeat(disk([0, 0], 1), 2.5, [3, 0])", "", ":1:38: error: the number of copies"),
        ("repeat(disk([0, 0], 1), 1e9, [3, 0])", "", ":1:38: error: these are too many copies"),
        ("turn(disk([0, 0], 1), 90)", "", r":1:36: error: this is more than a full turn[\s\S]*radians"),
        ('mesh("a.msh")', "u = 1 on part.hott", "its groups are: arch, foot, hot, inner wall"),
        ("move(disk([0, 0], 1), [1, 2, 3])", "", ":1:14: error: this shape has 2 dimensions, and the step has 3"),
        ("turn(disk([0, 0], 1))", "", ":1:14: error: these are not the arguments of turn"),
        ("ellipse([0, 0], [2, 1]) - disk([0, 0], 3)", "", ":2:15: error: this shape is empty"),
    ],
)
def test_a_bad_part_gets_a_located_error(shape, line, message, sleeve, capfd):
    few = FRAME.replace(b"$Elements\n8", b"$Elements\n4")
    with pytest.raises(SpecError, match=message):
        spec(2, shape, line, a_msh=FRAME, few_msh=few, cut_msh=FRAME[:-60], cut_step=sleeve[:3000])
    assert capfd.readouterr() == ("", "")


def test_a_stored_run_opens_without_its_part_s_file(tmp_path):
    (tmp_path / "a.msh").write_bytes(FRAME)
    lines = 'shape part = mesh("a.msh", scale = 2)', "space x, y in part", "field u", "lap(u) = 0"
    text = "\n".join([*lines, "u = y on part.hot", "u = x + y on rest", "output heat = integral(u_n on part.hot)"])
    pdesym.solve(pdesym.parse(text, folder=tmp_path)).save(tmp_path / "a.run")
    (tmp_path / "a.msh").unlink()
    solution = pdesym.load_run(tmp_path / "a.run")
    assert solution(x=[1, 3], y=[5, 3], outside="nan")["u"] == pytest.approx([6, np.nan], nan_ok=True)
    assert solution.summary.outputs["heat"] == pytest.approx(-6)
