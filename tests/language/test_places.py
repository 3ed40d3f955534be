import numpy as np
import pytest
import sympy as sp

from pdesym.errors import SpecError
from pdesym.language import parse, to_spec
from pdesym.problem.places import covers
from pdesym.symbolic.nodes import At, expand_derivatives, normal

x, y, t = sp.symbols("x y t", real=True)
ROD = "space x in [0, 1]\ntime t in [0, 1]\nfield u\n"
SQUARE = "space x, y in [0, 1]\nfield u\n"
HALVES = "space x, y in [0, 1]\nshape a = box(x = [0, 0.5])\nshape b = box(x = [0.5, 1])\nfield u in a\nfield v in b\n"
PLATE = "shape hole = disk([0, 0], 0.5)\nspace x, y in box(x = [-1, 1], y = [-1, 1]) - hole\nfield u\n"


def checked(text):
    problem = parse(text)
    assert parse(to_spec(problem)) == problem
    return problem


def lines(text):
    return to_spec(checked(text)).split("\n\n")[1].splitlines()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ROD + "u_x(1, t) = -2*u + x", ["u_x = x - 2*u on x = 1"]),
        (ROD + "u(0, t) = u(1, t) = 0", ["u = 0 on x = 0", "u = 0 on x = 1"]),
        (ROD + "u(x, 0)_t = u = 0", ["u_t = 0 on t = 0", "u = 0 on t = 0"]),
        (ROD + "u_n = 1 on boundary", ["-u_x = 1 on x = 0", "u_x = 1 on x = 1"]),
        (ROD + "u(0, t) = 2*u(1, t)", ["u = 2*u(1, t) on x = 0 in domain"]),
        (ROD + "u_n(0, t) = u_n(1, t)", ["-u_x = u_x(1, t) on x = 0 in domain"]),
        (ROD + "u_t = u(0.5, t) in domain", ["u_t = u(1/2, t) in domain"]),
        (ROD + "u_n = u(0.5, t) on x = 1", ["u_x = u(1/2, t) on x = 1 in domain"]),
        (ROD + "u = 0 on 2x - 1 = 0", ["u = 0 on x = 1/2"]),
        (ROD + "u(0, t) = 1 on t < 1/2", ["u = 1 on x = 0 and t < 1/2"]),
        (ROD + "field a(x)\nu(0, 0) = a(0)", ["u = a on x = 0 and t = 0"]),
        (ROD + "field m(t)\nm' = u_x(1, t) - u_x(0, t)", ["m_t = u_x(1, t) - u_x on x = 0 in domain"]),
        (SQUARE + "u = 0 on boundary and y < 1/2 and not x = 0", ["u = 0 on x = 1 and y < 1/2", "u = 0 on y = 0"]),
        (SQUARE + "periodic x\nu = 0 on boundary", ["periodic x", "u = 0 on y = 0", "u = 0 on y = 1"]),
        (
            SQUARE + "u_n = 0 on rest\nu = 1 on x = 0 or x = 1 or y = 0 or y = 1 and x < 1/2\nu(1, 1) = 0",
            [
                "u_y = 0 on y = 1 and x >= 1/2",
                *(f"u = 1 on {side}" for side in ("x = 0", "x = 1", "y = 0")),
                "u = 1 on y = 1 and x < 1/2",
                "u = 0 on x = 1 and y = 1",
            ],
        ),
        (SQUARE + "u = 0 on box(x = [-1, 0], y = [0, 0.5])", ["u = 0 on x = 0 and y < 1/2"]),
        (HALVES + "u_n = 2*v_n on b & a", ["-u_x = -2*v_x on x = 1/2 in region2"]),
    ],
)
def test_places(text, expected):
    assert lines(text) == expected


@pytest.mark.parametrize(
    "tie", ["u(0, t) = u(1, t)", "u(x = 1) - u(x = 0) = 0", "3*u(1, t) + t = t + 3*u(0, t)", "u(0, t)/u(1, t) = 1"]
)
def test_equal_ends_mean_periodic(tie):
    problem = checked(f"{ROD}field v\nu_t = v\n{tie}\nv = 0 on boundary")
    assert [field.periodic for field in problem.fields] == [(x,), ()]
    assert len(problem.equations) == 3
    assert [(note.position.line, note.severity) for note in problem.notes] == [(6, "note")]


@pytest.mark.parametrize(
    "text",
    [
        "u(0, t) = u(1, t)\nu_x(0, t) = 2*u_x(1, t)",
        "u(0, t) = u(1, t)\nu(1, t) = 3",
        "u(0, t) = u(1, t)\nu_x(1, t) = 0",
        "u(0, t) = -u(1, t)",
        "u(0, t)^2 = u(1, t)^2",
        "u(0, 0) = u(1, 0)",
        "u(0, t) = u(0.5, t)",
    ],
)
def test_other_ties_stay_ties(text):
    problem = checked(ROD + text)
    assert problem.fields[0].periodic == ()
    assert problem.equations[0].residual.has(At)


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        (PLATE + "u = 0 on hole", [(0.3, 0.4)], [(1, 0), (0.7, 0)]),
        (PLATE + "u(1, y) = 0", [(1, 0.2)], [(-1, 0.2)]),
        (PLATE + "u = 0 on x = 0", [(0, 0.7)], [(0, 0.2)]),
        (PLATE + "u = 0 on rest\nu = 1 on hole or x = 1", [(-1, 0), (0, 1)], [(0.3, 0.4), (1, 0)]),
        (PLATE + "u = 0 on boundary\nu(-1, y) = u(1, y)", [(0.3, 0.4), (0, 1)], [(1, 0), (-1, 0)]),
        (PLATE + "u = 0 on boundary and y > 0 and not hole", [(1, 0.5)], [(1, -0.5), (0.3, 0.4)]),
        (PLATE + "field v in disk([1, 0], 0.3)\nv = 0 on boundary", [(1, 0.1)], [(1, 0.5), (0.7, 0)]),
        (PLATE + "field v in disk([1, 0], 0.3)\nv = 0 on rest\nv = 1 on x = 1", [(0.7, 0)], [(1, 0.1)]),
        (HALVES + "u = 0 on boundary", [(0, 0.5), (0.2, 1)], [(0.5, 0.5), (0.7, 1)]),
        (HALVES + "v = 0 on rest\nu = v on a & b", [(1, 0.5), (0.7, 1)], [(0.5, 0.5), (0.2, 1)]),
        (HALVES + "lap(v) = 0", [(0.7, 0.5)], [(0.2, 0.5)]),
        (
            "space x, y in disk([0, 0], 1), z in [0, 1]\nfield u\nu_n = 0 on boundary",
            [(0, 0, 1), (1, 0, 0.5)],
            [(0, 0, 0.5)],
        ),
        (PLATE + "u = 0 in disk([1, 0], 0.3) and y > 0", [(0.9, 0.1)], [(0.9, -0.1), (0.6, 0.6)]),
        (PLATE + "u = 0 in domain - disk([1, 0], 0.3)", [(0.6, 0.6)], [(0.9, 0.1), (0, 0)]),
        (SQUARE + "u = 0 in polygon([[0, 0], [1, 0], [0, 1]])", [(0.2, 0.7)], [(0.4, 0.7)]),
        (
            "coordinates cylindrical\nspace r, z in disk([0, 0], 1) & box(r = [0, 1], z = [-1, 1])\n"
            "field u\nu = 0 on boundary",
            [(0.6, 0.8)],
            [(0, 0.5)],
        ),
    ],
)
def test_points_selected_on_shapes(text, inside, outside):
    problem = checked(text)
    first = [e for e in problem.equations if e.position.line == problem.equations[0].position.line]
    points = np.array(inside + outside, dtype=float)
    covered = np.any([covers(problem, equation.place, points) for equation in first], axis=0)
    assert covered.tolist() == [True] * len(inside) + [False] * len(outside)


def test_the_normal_stays_symbolic_on_a_shape():
    problem = checked(PLATE + "u_n(1, y) = 0")
    u = problem.fields[0].function
    assert problem.equations[0].lhs == normal(x) * u.diff(x) + normal(y) * u.diff(y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROD + "u_t = u_xx - u(0.5, t)", "in domain"),
        (ROD + "u(0, t) = u(1, t) + u", "bare u"),
        (ROD + "u(0, t) = u(1, t) + x", "bare x"),
        (ROD + "u(0, t) = 0 on x = 1", "different places"),
        (ROD + "u_n = 0", "no outward normal"),
        (ROD + "u = 0 on x = 2", "outside"),
        (ROD + "u = 0 on x = 0 and t > 2", "selects no point"),
        (ROD + "periodic x\nu = 0 on boundary", "selects no point"),
        (SQUARE + "u_n(0, 0) = 0", "corner"),
        (SQUARE + "u = 0 on x = y", "coordinate set to a constant"),
        (PLATE + "u(0, 0) = 0", "outside"),
        (PLATE + "u = 0 on disk([0.7, 0.7], 0.1)", "selects nothing"),
        (PLATE + "u = 0 on hoel", "did you mean hole"),
        (PLATE + "u = 0 in hole - hole & hole", "two ways"),
        (PLATE + "u = 0 in not hole", "domain - hole"),
        (PLATE + "let d = disk([0, 0], 1)\nu = 0", "named by `shape`"),
        (PLATE + "u = div(normal) on hole", "no derivative"),
        (ROD + "u(0, t) = u(x, 0)", "bare x"),
        (HALVES + "u = v on x = 0.3", "v is not defined"),
        (HALVES + "u = v", "do not meet"),
        (HALVES + "u = 0 in b", "not defined"),
        (HALVES + "u(0.7, y) = 0", "outside the domain of u"),
        (HALVES + "u_n = v_n on x = 0.5", "either way"),
        ("space x, y in disk([0, 0], 1) - disk([0, 0], 2)\nfield u\nu = 0", "empty"),
    ],
)
def test_refused(text, message):
    with pytest.raises(SpecError, match=message):
        parse(text)


def test_a_full_turn_with_walls_gets_a_warning():
    disk = "coordinates polar\nspace r in [0, 1], phi in [0, 2 pi]\nfield u\nlap(u) = 1\nu = 0 on boundary\n"
    assert [note.fix for note in parse(disk).notes] == ["unless there is one, add the line: periodic phi"]
    assert not parse(disk + "periodic phi").notes


def test_complex_equations_split():
    problem = checked(ROD.replace("field u", "complex field p") + "I*p_t + p_xx + abs(p)^2*p = 0\nexact p = exp(I*x)")
    a, b = (field.function for field in problem.fields)
    assert [e.residual for e in problem.equations] == [
        -b.diff(t) + a.diff(x, 2) + (a**2 + b**2) * a,
        a.diff(t) + b.diff(x, 2) + (a**2 + b**2) * b,
    ]
    assert [(d.name, d.expression) for d in problem.exact] == [("p_re", sp.cos(x)), ("p_im", sp.sin(x))]


def test_manufactured_sources_of_a_system():
    problem = checked(
        SQUARE + "field v\nlet w = [u, v]\nmanufacture f, g, h\n-lap(w) + u*w = 2*[f, g + f]\n"
        "u_n + u = h on boundary\nv(0, y) = exact(v)\nexact w = [x^3, x*y]"
    )
    f, g, _ = (source.expression for source in problem.sources)
    assert sp.expand(f - (x**6 - 6 * x) / 2) == 0
    assert sp.expand(g + f - x**4 * y / 2) == 0
    solution = dict(zip((field.function for field in problem.fields), (x**3, x * y)))
    assert [sp.expand(expand_derivatives(e.residual.xreplace(solution))) for e in problem.equations] == [0] * 7


@pytest.mark.parametrize(
    ("equation", "message"), [("u_xx = f^2", "term"), ("u_xx = f_x", "term"), ("u_xx = 0", "no equation")]
)
def test_a_source_that_cannot_be_found(equation, message):
    with pytest.raises(SpecError, match=message):
        parse(f"{ROD}manufacture f\n{equation}\nexact u = x^3")


def test_rest_is_the_same_for_every_component_of_a_line():
    head = "space x, y in [0, 1]\nfield u, v\nlap([u, v]) = [1, 1]\nv = 0 on x = 1\n"
    rest = [e for e in parse(head + "[u, v] = [0, 0] on rest").equations if e.position.line == 5]
    assert len(rest) == 6
    assert len({e.place for e in rest}) == 3
