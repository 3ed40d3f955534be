import io
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from numpy.testing import assert_allclose


@pytest.fixture(scope="module")
def run(cooling_rod, tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    cooling_rod.save(path, pictures=False)
    return path


def test_points_keep_their_order_and_every_digit(cli, run, cooling_rod):
    x, t = np.random.default_rng(0).random((2, 50)) ** 20
    np.savetxt("p.csv", np.column_stack([t, x]), "%.17g", ",", header="t,x", comments="")
    table = cli("eval", run, "--at", "p.csv").table
    assert list(table) == ["x", "t", "u"]
    assert table.to_numpy().T.tolist() == [x.tolist(), t.tolist(), cooling_rod(x=x, t=t)["u"].tolist()]


def test_points_as_a_spreadsheet_saves_them_on_standard_input(cli, run, monkeypatch):
    content = "\ufeffProbes;;\r\n X ;T;name\r\n0,5;1;mid\r\n;;\r\n".encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_allclose(cli("eval", run, "--at", "-").table, [[0.5, 1, exp(-1)]])


def test_expressions_on_a_grid(cli, run):
    expressions = ["--expr", "flux = -k*u_x", "--expr", "-u", "--expr", "v=[u, max(x, t)]"]
    table = cli("eval", run, "--grid", "x=0:1:5,t=1", *expressions).table
    x = np.linspace(0, 1, 5)
    assert list(table) == ["x", "t", "flux", "'-u", "v[0]", "v[1]"]
    assert_allclose(table["flux"], -exp(-1) * cos(pi * x) / pi, atol=1e-10)
    assert_allclose(table["'-u"], -exp(-1) * sin(pi * x), atol=1e-10)


def test_a_point_outside_is_refused_at_its_line_or_marked(cli, run):
    Path("p.csv").write_text("x,t\n0.5,0\n\n0.5,3\n")
    refused = cli("eval", run, "--at", "p.csv")
    assert (refused.status, refused.out) == (2, "")
    assert refused.err.startswith("p.csv:4:1:")
    assert "t runs from 0 to 2" in refused.err
    assert cli("eval", run, "--at", "p.csv", "--outside", "nan").out.splitlines()[2] == "0.5,3.0,nan"


def test_a_grid_marks_what_lies_off_the_shape(cli, interpolated):
    interpolated("space x, y in disk([0, 0], 1)\nfield u\nu = x", lambda x, y: [x], 1).save("r", pictures=False)
    assert_allclose(
        cli("eval", "r", "--grid", "3").table["u"], [np.nan, -1, np.nan, 0, 0, 0, np.nan, 1, np.nan], atol=1e-9
    )
    assert "4 of the 9 points" in cli("eval", "r", "--grid", "3", "--outside", "refuse").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "one of --at and --grid"),
        (["--at", "none.csv"], "no such file"),
        (["--at", "x.csv"], "no column is named t"),
        (["--grid", "3", "--expr", "kk*u"], "--expr:1:1:"),
        (["--grid", "3", "--mode", "1"], "only mode 0"),
    ],
)
def test_refusals(cli, run, arguments, message):
    Path("x.csv").write_text("x\n0\n")
    outcome = cli("eval", run, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
