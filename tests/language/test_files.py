import numpy as np
import pytest

from pdesym.errors import SpecError
from pdesym.language import load, parse, parse_expression, to_spec
from pdesym.symbolic.numeric import evaluate

ROD = "space x in [0, 1]\ntime t in [0, 2]\nfield u, a(x)\nu_t = a*u_xx\n"
PLATE = "space x, y in disk([0, 0], 1)\nfield u\nfield v in disk([0, 0], 0.5)\nlap(u) = 0\n"
TANK = 'time t in [0, 2]\nfield u\nlet g(t) = table("f.csv")\n'
CUBE = b"t,g\n0,0\n0.5,0.125\n1,1\n2,8\n"


def read(text, content):
    problem = parse(text, files={"f.csv": content})
    assert parse(to_spec(problem), files=problem.source.files) == problem
    return problem


def test_data_keep_their_readings_and_have_every_coordinate():
    problem = read(ROD + 'data "f.csv"', b"u,t,x,a,sensor\n1,2,0,,A\n,0,1,,B\n,,0.25,3,C\n")
    found = problem.data[0].columns
    np.testing.assert_equal(dict(found), {"x": [0, 0.25], "t": [2, 1], "u": [1, np.nan], "a": [np.nan, 3]})
    assert [note.message for note in problem.notes] == ["readings in f.csv: 1 of u, 1 of a"]


def test_a_rounded_point_on_a_curved_boundary_is_inside():
    assert len(read(PLATE + 'data "f.csv"', b"x,y,u\n0.7071068,0.7071068,1\n").data[0].columns["u"]) == 1


@pytest.mark.parametrize(
    ("text", "content", "message"),
    [
        (ROD, b"x,t,u\n0,0,1\n\n1.5,1,2\n", "f.csv:4:1: error: x = 1.5, t = 1 is outside the domain"),
        (ROD, b"x,t,u\n0,0,1\n1,,2\n", "f.csv:3:1: error: this reading of u has no value of t"),
        (ROD, b"x,u\n0,1\n", "<spec>:5:6: error: f.csv has readings of u, but no column t"),
        (ROD, b"x,t,w\n0,1,2\n", "no reading of a field"),
        (PLATE, b"x,y,u\n0.8,0.8,1\n", "outside the domain"),
        (PLATE, b"x,y,u,v\n0.6,0,1,1\n", "outside the domain of v"),
    ],
)
def test_bad_data(text, content, message):
    with pytest.raises(SpecError, match=message):
        read(text + 'data "f.csv"', content)


def test_files_are_found_beside_the_spec_and_kept_with_the_problem(tmp_path):
    (tmp_path / "f.csv").write_bytes(CUBE)
    (tmp_path / "a.pde").write_text(TANK + "u' = g(t)")
    problem = load(tmp_path / "a.pde")
    (tmp_path / "f.csv").unlink()
    (value,) = parse_expression(problem, "g(2 - t) + g'(t)").values()
    assert evaluate(value, {problem.symbols[0]: 0.25}) == pytest.approx(1.75**3 + 3 * 0.25**2)
    with pytest.raises(SpecError, match=r"a\.pde:3:18: error: cannot read"):
        load(tmp_path / "a.pde")


@pytest.mark.parametrize(
    "line",
    [
        "u' = g(u)",
        "u' = (if t < 1 then g(2t) else 0)",
        "u = g(t + 2) on t = 0",
        "u' = integral(g(t - s)*u(s), s, 0, t)",
        "u' = integral(u(t - s), s, 0, 2)\nperiodic t",
    ],
)
def test_arguments_that_stay_in_range(line):
    assert read(TANK + line, CUBE).equations


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("u' = g(1.0001 t)", "f.csv runs from 0 to 2, but is needed at 2.0002"),
        ("u' = (if t < 1 then 0 else g(2t))", "needed at 4"),
        ("u' = integral(g(t - s)*u(s), s, 0, 1)", "needed at -1"),
        ("u' = 1\noutput last = g(3)", "needed at 3"),
        ("u' = integral(u(s), s, 0, t + 1)", "takes u at t = 3, outside the domain"),
        ('let h = table("f.csv")\nu = h', "function of one argument"),
        ('let h(s) = table("f.csv", "t")\nu = h(t)', "name the two columns"),
    ],
)
def test_bad_use_of_a_table_or_an_integral(line, message):
    with pytest.raises(SpecError, match=message):
        read(TANK + line, CUBE)
