import numpy as np
import pytest
import sympy as sp
import trimesh

from pdesym.errors import PdesymError
from pdesym.geometry.shapes import Ball, Box, Difference, Intersection, Polygon, Polyhedron, Union
from pdesym.problem.places import covers, is_empty, quadrature, sample
from pdesym.problem.record import Coordinate, Place, Problem
from pdesym.symbolic.numeric import evaluate

x, y, z = sp.symbols("x y z", real=True)
SQUARE = Box(((0, 2), (0, 2)))
BRICK = trimesh.creation.box(bounds=[[0, 0, 0], [0.1, 0.2, 0.3]])
TURN = trimesh.transformations.rotation_matrix(0.7, [1, 2, 3])
PARTS = {
    "brick": (BRICK, 1e-12),
    "turned brick": (BRICK.copy().apply_transform(TURN), 1e-6),
    "pipe": (trimesh.creation.annulus(0.5, 1, 2, sections=16), 1e-6),
    "globe": (trimesh.creation.icosphere(3), 1e-3),
    "turned pipe": (trimesh.creation.annulus(0.5, 1, 2, sections=16).apply_transform(TURN), 1e-3),
}


def on(shape):
    return Problem(tuple(Coordinate(s, "space", *ends) for s, ends in zip((x, y, z), shape.bounds)), (), (), shape)


def stl(part):
    return Polyhedron(part.export(file_type="stl"), "part.stl")


@pytest.mark.parametrize(
    ("shape", "point", "normal"),
    [
        (Ball((1, 1), 5), (4, 5), (0.6, 0.8)),
        (Difference(SQUARE, Ball((1, 1), 0.5)), (1.3, 1.4), (-0.6, -0.8)),
        (Difference(SQUARE, Box(((1, 2), (1, 2)))), (1.5, 1), (0, 1)),
        (Difference(SQUARE, Difference(Ball((1, 1), 0.9), Ball((1, 1), 0.5))), (1.3, 1.4), (0.6, 0.8)),
        (Union(SQUARE, Box(((1, 3), (0, 2)))), (1.5, 0), (0, -1)),
        (Polygon(((0, 0), (4, 0), (0, 3))), (2, 1.5), (0.6, 0.8)),
        (Polygon(((0, 3), (4, 0), (0, 0), (0, 3))), (2, 1.5), (0.6, 0.8)),
        (Ball((0, 0, 0), 3), (1, -2, 2), (1 / 3, -2 / 3, 2 / 3)),
        (stl(BRICK), (0.05, 0.2, 0.1), (0, 1, 0)),
    ],
)
def test_normals_in_numbers_and_in_symbols(shape, point, normal):
    points = np.array([point], dtype=float)
    assert shape.on_boundary(points)[0]
    assert shape.normal(points)[0] == pytest.approx(normal, abs=1e-14)
    piece, values = shape.piece_at(points[0])
    exact = [evaluate(part, dict(zip(piece.parameters, values))) for part in (*piece.point, *piece.normal)]
    assert exact == pytest.approx([*point, *normal], abs=1e-14)


def test_a_shared_side_is_no_boundary():
    interface = np.array([[2.0, 1.0]])
    assert not Union(SQUARE, Box(((2, 3), (0, 2)))).on_boundary(interface)[0]
    assert not Difference(SQUARE, Box(((1, 2), (0, 2)))).contains(interface)[0]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Ball((0, 0), 0), "positive"),
        (lambda: Ball((0, sp.I), 1), "real constants"),
        (lambda: Box(((1, 0),)), "lower end first"),
        (lambda: Polygon(((0, 0), (1, 1), (1, 0), (0, 1))), "crosses"),
        (lambda: Polygon(((0, 0), (1, 1), (2, 2))), "touches"),
        (lambda: Intersection(SQUARE, Ball((5, 5), 1)), "empty"),
        (lambda: Union(SQUARE, Ball((0, 0, 0), 1)), "do not combine"),
        (lambda: stl(trimesh.Trimesh(BRICK.vertices, BRICK.faces[1:])), "part.stl is not closed"),
        (lambda: stl(BRICK + BRICK.copy().apply_translation([0.03, 0.03, 0.03])), "overlap"),
        (lambda: Polyhedron(b"x,u\n1,2\n", "part.stl"), "part.stl"),
        (lambda: Polyhedron(BRICK.export(file_type="stl")[:-20], "part.stl"), "part.stl"),
    ],
)
def test_bad_shapes(build, cause):
    with pytest.raises(PdesymError, match=cause):
        build()


@pytest.mark.parametrize(("part", "accuracy"), PARTS.values(), ids=PARTS)
def test_parts_agree_with_trimesh(part, accuracy):
    shape, rng = stl(part), np.random.default_rng(0)
    problem, edge = on(shape), Place(surface=shape)
    inner, outer = quadrature(problem, Place(), 6), quadrature(problem, edge, 3)
    assert inner.weight.sum() == pytest.approx(part.volume, rel=accuracy)
    assert outer.weight.sum() == pytest.approx(part.area, rel=1e-6)
    assert outer.weight @ (outer.x * outer.normal) == pytest.approx([part.volume] * 3, rel=1e-6)
    for place, rule in ((Place(), inner), (edge, outer)):
        points = sample(problem, place, 2000, rng).x
        assert covers(problem, place, points).sum() == 2000
        assert (points**2).mean(axis=0) == pytest.approx(np.average(rule.x**2, 0, rule.weight), rel=0.03)


def test_text_and_inside_out_files_give_the_same_solid():
    inverted = trimesh.Trimesh(BRICK.vertices, BRICK.faces[:, ::-1])
    for shape in (Polyhedron(BRICK.export(file_type="stl_ascii").encode()), stl(inverted)):
        assert shape.extent.tolist() == [[0, 0, 0], [0.1, 0.2, 0.3]]
        assert shape.normal(np.array([[0.1, 0.1, 0.1]])).tolist() == [[1, 0, 0]]


def blocks(*bounds, flipped=()):
    part = trimesh.util.concatenate([trimesh.creation.box(bounds=np.array(ends, float)) for ends in bounds])
    faces = np.array(part.faces)
    faces[list(flipped)] = faces[list(flipped), ::-1]
    return trimesh.Trimesh(part.vertices, faces, process=False)


CUBE, CORE, APART = [[0, 0, 0], [9, 9, 9]], [[3, 3, 3], [6, 6, 6]], [[10, 0, 0], [12, 2, 2]]


@pytest.mark.parametrize("flipped", [(), [0], [17], range(24)], ids=str)
@pytest.mark.parametrize(
    "bounds",
    [
        (CUBE, [[4, 2, 1], [13, 11, 10]]),
        (CUBE, [[8.9, 8.9, 8.9], [18, 18, 18]]),
        (CUBE, CORE),
        ([[-9, 0, 0], [9, 1, 1]], [[0, -9, 0], [1, 9, 1]]),
        ([[-9, 0, 0], [9, 1, 1]], [[0, -9, 0.5], [1, 9, 1.5]]),
    ],
    ids=["deep", "at a corner", "nested", "crossed in one plane", "crossed"],
)
def test_bodies_that_overlap_are_refused(bounds, flipped):
    for turn in (np.eye(4), TURN):
        with pytest.raises(PdesymError, match="overlap"):
            stl(blocks(*bounds, flipped=flipped).apply_transform(turn))


@pytest.mark.parametrize("flipped", [range(12, 24), range(13, 24), range(12), range(0, 36, 2), range(12, 36)], ids=str)
def test_cavities_and_separate_bodies_may_face_either_way(flipped):
    shape = stl(blocks(CUBE, CORE, APART, flipped=flipped))
    assert quadrature(on(shape), Place(), 2).weight.sum() == pytest.approx(9**3 - 3**3 + 2**3)
    assert shape.normal(np.array([[3, 4, 4.5], [12, 1, 0.5], [9, 1, 2]])).tolist() == [[1, 0, 0]] * 3


def test_text_files_as_programs_save_them():
    one, other = (blocks(ends).export(file_type="stl_ascii").strip() + "\n" for ends in (CUBE, APART))
    text = one + other
    named = text.replace("solid", "solid Gehäuse", 1).encode("cp1252")
    for content in (named, text.upper().encode(), text.replace("\n", "\r").encode(), text.encode("utf-8-sig")):
        assert Polyhedron(content).extent.tolist() == [[0, 0, 0], [12, 9, 9]]
    with pytest.raises(PdesymError, match="not a readable"):
        Polyhedron(text[:-200].encode())


def test_faces_sections_and_combinations_of_a_part():
    brick = stl(BRICK)
    cut = Difference(brick, Box(((0.05, 1), (0.1, 0.2), (0, 0.3))))
    for shape, place, expected in [
        (brick, Place(surface=brick, predicate=sp.Eq(z, sp.Rational(3, 10))), 0.02),
        (brick, Place(surface=brick, predicate=z > sp.Rational(1, 5)), 0.08),
        (brick, Place(((z, sp.Rational(1, 10)),)), 0.02),
        (brick, Place(((z, sp.Rational(1, 10)),), surface=brick), 0.6),
        (cut, Place(), 0.0045),
        (cut, Place(surface=cut), 0.03 + 0.6 * 0.3),
    ]:
        assert quadrature(on(shape), place, 4).weight.sum() == pytest.approx(expected)
        assert len(sample(on(shape), place, 50, np.random.default_rng(0)).x) == 50
    assert is_empty(on(brick), Place(surface=brick, predicate=sp.Eq(z, sp.Rational(1, 10))))


def untidy_files():
    binary, text = BRICK.export(file_type="stl"), BRICK.export(file_type="stl_ascii").encode()
    noisy = BRICK.triangles + 2e-8 * np.random.default_rng(0).uniform(-1, 1, BRICK.triangles.shape)
    name = "Gehäuse für Kühlkörper".encode("latin-1")
    yield binary + b"\n"
    yield name.ljust(80) + binary[80:]
    yield text.replace(b"solid", b"solid " + name)
    yield trimesh.Trimesh(**trimesh.triangles.to_kwargs(noisy), process=False).export(file_type="stl")


@pytest.mark.parametrize("content", [*untidy_files()], ids=["a trailing byte", "Latin-1", "Latin-1 text", "noise"])
def test_an_untidy_stl_file_gives_the_same_part(content):
    assert Polyhedron(content).bounds == stl(BRICK).bounds
