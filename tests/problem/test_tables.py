import pickle

import numpy as np
import pytest
import sympy as sp
from scipy.interpolate import CubicSpline

from pdesym import parse, solve
from pdesym.errors import SpecError
from pdesym.problem import csv_reader
from pdesym.problem.tables import Table, read_csv, read_table
from pdesym.symbolic.nodes import Opaque, Tabulated
from pdesym.symbolic.numeric import evaluate

CLEAN = "x,u\n0.5,-1250.75\n2,0.003\n"


def read(text, wanted=("x", "t", "u"), required=("x",)):
    return read_csv(text if isinstance(text, bytes) else text.encode(), "probes.csv", wanted, required)


def through(points, values):
    return Table("inlet.csv", "t", "g", np.array(points, float), np.array(values, float))


def rough_table(seed):
    """Noise, on and off, a steep staircase or a few levels, on rows whose gaps differ by up to six decades."""
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 40)
    kinds = rng.normal(size=count), 100 * rng.integers(0, 2, count), np.cumsum(rng.exponential(size=count) ** 4)
    values = [*kinds, rng.integers(0, 4, count)][seed % 4]
    return through(np.cumsum(10 ** rng.uniform(-rng.choice([0, 1, 6]), 0, count)), values)


def table(text):
    return read_table(text.encode(), "inlet.csv", "t", "g")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,\n\n",
        CLEAN.replace("-", "−"),
        CLEAN.upper(),
        "# " + CLEAN,
        "# x u\n5.000000000000000000e-01 -1.250750000000000000e+03\n2.0e+00 3.000000000000000062e-03\n",
        "% Model: u against x\n% Nodes: 2\n% x     u\n  0.5   -1250.75  \n\n  2     0.003\n",
        "x u\nm K\n0,5 -1250,75\n2 0,003\n",
        "x and u\nx,u\n[m],degC\n0.5,-1250.75\n2,0.003\n",
        "x;u\n-;1/s\n0,5;-1250,75\nNaN ;N/A \n2;0,003\n",
        "sep=,\n" + CLEAN,
        'Probe "A, u against x\nx,in metres,rig,4\n\n' + CLEAN,
        "Temperature in °C\n".encode("cp1252") + CLEAN.encode(),
        "x,u\n\n0.5,-1250.75,\n   \n,\n2e0,3E-3\n",
        '"x","u"\n"0,5","-1250,75"\n"2","0,003"\n',
        'note;U ;x\n"wet, cold\nand dark";-1250.75;0.5\nok;.003;+2\n',
        'x,u,note\n0.5,-1250.75,"\n2,0.003,"\n',
        'x,u,note\n0.5,-1250.75,ok\n2,0.003, " ',
        'x,u,note,by\n0.5,-1250.75,"\n\n2,0.003,ok,"Lee, A"\n',
        'x;by;note;u\n0,5;";";-1250,75\n2;";";0,003\n',
        'by,x,u,note\n",0.5,-1250.75,"\n",2,0.003,ok\n',
        'x,u,note\n"0,5","-1250,75","\n"2","0,003","\n',
        'x,note,u\n0.5,",",-1250.75\n2,5" pipe,0.003\n',
        'x,u,note\n0.5,-1250.75,"\nwet\n"\n2,0.003,"dry,\n3 days, ""hot"", calm"\n',
    ],
)
def test_files_as_people_save_them(text):
    assert {name: column.tolist() for name, column in read(text).items()} == {"x": [0.5, 2], "u": [-1250.75, 0.003]}


def test_missing_cells_and_the_lines_of_rows():
    columns = read('Title\nx,u,t,note\n1,,5,"a\nb"\n\n2,NaN,6\n3,7,n/a\n4,8\n')
    np.testing.assert_equal(
        dict(columns), {"x": [1, 2, 3, 4], "t": [5, 6, np.nan, np.nan], "u": [np.nan, np.nan, 7, 8]}
    )
    assert columns.lines.tolist() == [3, 6, 7, 8]
    assert str(columns.error(2, "outside")).startswith("probes.csv:7:1: error: outside\n    3,7,n/a")


def test_ditto_marks_hide_no_row():
    columns = read('x,u,note\n0.5,1,"\n0.6,2,a\n0.7,3,"\n0.8,4,"b\nc"\n0.9,5,"')
    assert (columns["u"].tolist(), columns.lines.tolist()) == ([1, 2, 3, 4, 5], [2, 3, 4, 5, 7])


def test_names_that_differ_only_by_case():
    assert {name: column[0] for name, column in read("T,X,t\n1,2,3", "xtT").items()} == {"T": 1, "x": 2, "t": 3}
    assert list(read("x,T\n1,2", "xtT")) == ["x", "T"]


def test_units_in_a_row_or_after_a_space_are_converted():
    for text in ("x,u\nmm,degC\n5,20\n", "% x (mm)   u (degC)\n5 20\n"):
        found = read_csv(text.encode(), "a.csv", ["x", "u"], in_si=True)
        assert [*found["x"], *found["u"]] == pytest.approx([0.005, 293.15])


def test_one_column():
    assert read("x\n0,5\n\n1,25\n")["x"].tolist() == read("x\n0.5\n1.25")["x"].tolist() == [0.5, 1.25]


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), ("\t", ",")])
def test_every_digit_survives(separator, mark):
    values = np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-25, 25).repeat(6)
    cells = [np.format_float_positional(value, trim="-").replace(".", mark) for value in values]
    assert read("\n".join(f"{a}{separator}{b}" for a, b in [("x", "u"), *enumerate(cells)]))["u"].tolist() == list(
        values
    )


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "empty"),
        ("x,u\n", 1, "no numbers"),
        ("x,u", 1, "no numbers"),
        ("1,2\n3,4\n", 1, "no column is named"),
        ("Title\n\nx (m),u\n1,2\n", 3, "no column is named x"),
        ("x,t,U [K]\n1,2,3\n", 1, "name it u, without units"),
        ("x,u,u\n1,2,3\n", 1, "2 columns are named u"),
        ("x,u\nm,2\n1,2\n", 2, "x is 'm', which is not a number"),
        ("x t u\n1 2 3\n\n4 5\n", 4, "fewer than 3 numbers"),
        ("x u\n1 2\n4 5 6 7\n", 3, "more cells"),
        ("x,u\n1,2\n\n3,#DIV/0!\n", 4, "u is '#DIV/0!'"),
        ("x,u\n1,True\n2,False\n", 2, "not a number"),
        ("x,u\n1,2\nx,u\n3,4\n", 3, "not a number"),
        ("x,u\n1,2\n,3\n", 3, "no value of x"),
        ("x,u\n1,2\n2,1e999\n", 3, "u is infinite"),
        ("x,u\n0,5,1,5\n", 2, "more cells than the header"),
        ("Title\nx,u\n0,1\n\n0,5,1\n", 5, "more cells than the header"),
        ('x,u\n1,"1,234"\n', 2, "decimals or thousands"),
        ("x\tu\n1\t1,234\n", 2, "decimals or thousands"),
        ("x;u\n0,5;7\n0,6;1.234\n", 3, "with commas and numbers with points"),
        ("x;u\n1;1.234,5\n", 2, "thousands separators"),
        ('x,u\n1,2\n3,"4\n5,6\n', 3, "never closed"),
        ('x,u,note\n1,2,"about\n3,4,ok\n5,6,pipe 2"\n', 2, "hide the rows"),
        ('note,x,u\nok,0,1\n"about,1,2\npipe 2",5,6\n', 3, "hide the rows"),
        ('x,u\n1,2\n3,"\n5,"\n', 3, "not a number"),
        (CLEAN.encode("utf-16"), 1, "UTF-8"),
    ],
)
def test_mistakes_are_located(text, line, cause):
    with pytest.raises(SpecError, match=rf"(?s)^probes.csv:{line}:1:.*{cause}"):
        read(text)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(csv_reader, limit, 3)
    with pytest.raises(SpecError, match="over the limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        "t,g\n0,1\n2,5\n",
        "g,other,t\n5,0,2\n,0,1\n1,0,0\n5,0,2\n",
        "Inlet log\n\ntime (s);flow (kg/s)\n0,0;1\n2,0;5\n",
        "flow,t\n1,0\n5,2\n",
        "0,1\n2,5\n",
        "Inlet log\n-1,\n0,1\n2,5\n",
    ],
)
def test_which_columns_make_a_table(text):
    g = table(text)
    assert (g.low, g.high, g(0.5)) == (0, 2, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,g\n0,1\n1,2\n0,3\n", "inlet.csv:4:1: error: line 2 gives another g for t = 0"),
        ("t,g\n0,1\n1,\n", "two or more"),
        ("t,g\n0,\n1,\n", "two or more"),
        ("t,g\n0,1\n,2\n", "no value of t"),
        ("t,a,b\n0,1,2\n1,2,3\n", "no column is named g"),
        ("0,oops\n1,2\n2,3\n", "not a number"),
    ],
)
def test_refused_tables(text, cause):
    with pytest.raises(SpecError, match=cause):
        table(text)


def test_a_table_reproduces_a_cubic_and_is_never_extrapolated():
    text = "t,g\n" + "".join(f"{at},{at**3 - at}\n" for at in np.arange(13) / 4)
    g, s = table(text), sp.Symbol("s", real=True)
    at = np.array([0, 0.7, 3 + 1e-14])
    assert g(at) == pytest.approx(at**3 - at)
    assert evaluate(Tabulated(Opaque(g), 2 * s, 0).diff(s, 2), {s: at / 2}) == pytest.approx(24 * at, abs=1e-12)
    assert np.isnan(g([-1e-6, 3.001, np.nan, np.inf])).all()
    assert len({g, table(text), pickle.loads(pickle.dumps(g)), table(text + "4,0\n")}) == 2


def test_rough_rows_are_joined_by_monotone_pieces_with_a_continuous_slope():
    for g in map(rough_table, range(200)):
        widths, rises, size = np.diff(g.points), np.diff(g.values), np.abs(g.values).max()
        at = g.points[:-1] + np.linspace(0, 1, 41)[:, None] * widths
        assert g(g.points) == pytest.approx(g.values, abs=1e-9 * size)
        assert np.abs(np.diff(g(at), axis=0)).sum(axis=0) == pytest.approx(np.abs(rises), abs=1e-7 * size)
        # Simpson's rule is exact for the slope of a cubic, and takes the slope at a piece's end from the next piece.
        slopes = g(at[[0, 20, 40]], 1)
        assert [1, 4, 1] @ slopes * widths / 6 == pytest.approx(rises, abs=1e-7 * size)


@pytest.mark.parametrize(
    "f", [np.sin, np.exp, lambda t: np.sin(t) ** 2, lambda t: np.exp(-((t - 2.1) ** 2)), lambda t: (t - 1) ** 3]
)
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_smooth_rows_are_as_accurate_as_a_spline(f, jitter):
    rows = (np.arange(51) + jitter * np.random.default_rng(0).uniform(-1, 1, 51)) / 10
    g, spline, at = through(rows, f(rows)), CubicSpline(rows, f(rows)), np.linspace(rows[0], rows[-1], 2001)
    assert np.abs(g(at) - f(at)).max() <= 1.01 * np.abs(spline(at) - f(at)).max() + 1e-12
    assert g(at).min() >= 0 or f(rows).min() < 0
    assert not len(g.breaks)


def test_breaks_are_the_rows_at_steps_and_corners():
    heater = through([0, 600, 600.1, 1800, 1800.1, 3600], [0, 0, 100, 100, 0, 0])
    assert heater.breaks.tolist() == [600, 600.1, 1800, 1800.1]
    assert heater([300, 600.05, 1000, 2000]) == pytest.approx([0, 50, 100, 0])
    assert 7 in through(np.arange(20), np.abs(np.arange(20) - 7)).breaks
    assert not len(through([0, 1], [0, 1]).breaks) and not len(through([0, 1, 2], [5, 5, 5]).breaks)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_bounds_are_those_of_a_fine_sample(order):
    rng, rows = np.random.default_rng(0), np.arange(30.0)
    for values in (np.sin(rows / 2), rng.normal(size=30)):
        g, (low, high) = through(rows, values), np.sort(rng.uniform(-1, 30, (2, 20)), axis=0)
        sample = g(np.linspace(low, high, 30_001).clip(0, 29), order)
        least, greatest = g.bounds(low, high, order)
        for slack in (sample.min(axis=0) - least, greatest - sample.max(axis=0)):
            assert slack.min() > -1e-12 and slack.max() < 2e-3 * np.abs(sample).max()


def test_a_heater_log_heats_by_what_its_rows_say():
    log = b"t,P\n0,0\n600,0\n600.1,100\n1800,100\n1800.1,0\n3600,0\n"
    spec = 'time t in [0, 3600]\nfield T\nlet P(t) = table("P.csv")\n1000*T_t = P(t) - (T - 20)\nT(0) = 20'
    solution = solve(parse(spec, files={"P.csv": log}), tol=1e-3)
    assert solution(t=3600)["T"] == pytest.approx(20 + 100 * (np.exp(-1.79995) - np.exp(-2.99995)), rel=1e-3)
