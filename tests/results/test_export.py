from dataclasses import replace
from xml.etree import ElementTree

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy import exp, pi, sin
from numpy.testing import assert_allclose

from pdesym import PdesymError, parse
from pdesym.results.export import export
from pdesym.results.grids import make_grid

CUBE = parse("space x, y, z in [0, 1]\ntime t in [0, 2*pi]\nfield u\nu_t = lap(u)")
RING = "space x, y in disk([0, 0], 1) - disk([0, 0], 0.5)\nfield u, a(x)\nlap(u) = a\na = x"


@pytest.fixture(scope="module")
def ring(interpolated):
    return interpolated(RING, lambda x, y: [x * y, x + y], degree=2)


def volumes(mesh):
    """Of parallelepipeds, from the three edges that VTK puts at the first corner."""
    corners = mesh.points[mesh.cells_dict["hexahedron"]]
    return np.linalg.det(corners[:, [1, 3, 4]] - corners[:, :1])


def test_a_grid_takes_ranges_lists_pins_and_a_count():
    grid = make_grid(CUBE, "t = pi/2, x=0.5::3, z=[0, 1/4], 5")
    assert (grid.free, grid.shape) == (("x", "y", "z"), (3, 5, 2))
    assert_allclose(
        grid.points()[[0, 1, 2, -1]] - [0, 0, 0, pi / 2],
        [[0.5, 0, 0, 0], [0.5, 0, 0.25, 0], [0.5, 0.25, 0, 0], [1, 1, 0.25, 0]],
    )
    assert make_grid(CUBE, {"x": [0, 1], "y": 0, "z": 0, "t": 1}).points().tolist() == [[0, 0, 0, 1], [1, 0, 0, 1]]
    assert make_grid(CUBE, 3).shape == (3, 3, 3, 3)
    assert make_grid(CUBE, "z=0, t=0").shape == (101, 101)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q=1", "not a coordinate; choose from x, y, z, t"),
        ("t=7", r"t = 7, outside its range \[0, 6.28"),
        ("x=-1:1", "x = -1, outside"),
        ("x=1:0", "must increase"),
        ("x=0:1:0.1", "count of points"),
        ("x=half", "not a number"),
        ("x=0, x=1", "twice"),
        ("x=0,5,y", "cannot be read"),
        ("1000", "more than 20,000,000 points"),
    ],
)
def test_a_bad_grid_is_refused(text, message):
    with pytest.raises(PdesymError, match=message):
        make_grid(CUBE, text)


def test_csv_marks_the_points_outside_the_shape(ring, tmp_path):
    export(ring, tmp_path / "u.csv", grid=14)
    table = pd.read_csv(tmp_path / "u.csv")
    radius = np.hypot(table.x, table.y)
    assert list(table) == ["x", "y", "u", "a"] and len(table) == 196
    assert_allclose(table.u, np.where((radius >= 0.5) & (radius <= 1), table.x * table.y, np.nan), atol=1e-12)


def test_npz_holds_axes_and_arrays_whatever_their_names(interpolated, tmp_path):
    solution = interpolated("space x, y in [0, 1]\nfield file\nlap(file) = 0", lambda x, y: [x + 2 * y], degree=1)
    export(solution, tmp_path / "u.npz", grid="x=::3,y=::4")
    with np.load(tmp_path / "u.npz") as arrays:
        assert_allclose(arrays["file"], arrays["x"][:, None] + 2 * arrays["y"], atol=1e-12)
        assert arrays["file"].shape == (3, 4)


def test_netcdf_reads_back_with_its_spec(cooling_rod, tmp_path):
    export(cooling_rod, tmp_path / "u.nc", grid="x=::9,t=[0,0.5,2]")
    data = xarray.load_dataset(tmp_path / "u.nc")
    assert_allclose(data.u, sin(pi * data.x) * exp(-data.t), atol=1e-12)
    assert data.u.dims == ("x", "t") and data.t.values.tolist() == [0, 0.5, 2]
    assert parse(data.attrs["spec"]) == cooling_rod.problem
    assert data.attrs["status"] == "converged"


def test_netcdf_keeps_greek_names(interpolated, tmp_path):
    solution = interpolated("space ξ in [0, 1]\nfield ψ\nψ'' = 0  # ∇²", lambda x: [3 * x], degree=1)
    export(solution, tmp_path / "u.nc", grid=3)
    data = xarray.load_dataset(tmp_path / "u.nc")
    assert_allclose(data[solution.problem.fields[0].name], [0, 1.5, 3], atol=1e-12)
    assert "∇²" in data.attrs["spec"]


def test_each_variable_runs_over_its_own_arguments(ring, interpolated):
    data = ring.to_xarray(9)
    assert data.a.dims == ("x",)
    assert_allclose(data.a, data.x, atol=1e-5)
    spec = "space x in [0, 1]\ntime t in [0, 1]\nfield u(t, x)\nu_t = u_xx"
    swapped = interpolated(spec, lambda x, t: [x + 2 * t], degree=1)
    assert_allclose(swapped.to_xarray(2).u, [[0, 1], [2, 3]], atol=1e-12)
    assert swapped.to_xarray("x=1,t=0.25").u.item() == pytest.approx(1.5)


def test_vtk_cells_fill_the_shape_and_no_more(ring, tmp_path):
    export(ring, tmp_path / "u.vtu", grid=201)
    mesh = meshio.read(tmp_path / "u.vtu")
    x, y, _ = mesh.points.T
    assert_allclose(mesh.point_data["u"], x * y, atol=1e-9)
    corners = mesh.points[mesh.cells_dict["quad"]]
    area = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])[:, 2].sum() / 2
    assert 0.96 < area / (0.75 * pi) < 1


@pytest.mark.parametrize(
    ("system", "space", "height", "volume"),
    [
        ("cartesian", "r, y, z in [1, 2]", lambda r, y, z: z, 1),
        ("cylindrical", "r in [1, 2], theta in [0, pi], z in [0, 1]", lambda r, theta, z: z, 1.5 * pi),
        ("cylindrical", "r in [1, 2], z in [0, 1], theta in [0, pi]", lambda r, z, theta: z, 1.5 * pi),
        ("spherical", "r in [1, 2], theta in [0, pi], phi in [0, 1]", lambda r, a, b: r * np.cos(a), 14 / 3),
    ],
)
def test_vtk_points_are_cartesian(interpolated, tmp_path, system, space, height, volume):
    solution = interpolated(f"coordinates {system}\nspace {space}\nfield u\nlap(u) = 0", lambda *x: [height(*x)], 7)
    export(solution, tmp_path / "u.vtu", grid=25)
    mesh = meshio.read(tmp_path / "u.vtu")
    assert_allclose(mesh.point_data["u"], mesh.points[:, 2], atol=1e-3)
    assert volumes(mesh).sum() == pytest.approx(volume, rel=0.05)


def test_a_vtk_series_has_a_frame_for_each_time(interpolated, tmp_path):
    spec = "space x, y in [0, 1]\ntime t in [0, 1]\nfield u, v\nu_x + v_y = 0\nu_t = y"
    export(interpolated(spec, lambda x, y, t: [y * t, -x], 2), tmp_path / "a&b.pvd", grid="t=[0,0.25,1],4")
    frames = ElementTree.parse(tmp_path / "a&b.pvd").findall("Collection/DataSet")
    assert [float(frame.get("timestep")) for frame in frames] == [0, 0.25, 1]
    mesh = meshio.read(tmp_path / frames[1].get("file"))
    x, y, z = mesh.points.T
    assert_allclose(mesh.point_data["velocity"].T, [y / 4, -x, z], atol=1e-12)


def test_the_mode_is_chosen(interpolated, tmp_path):
    spec = "space x in [0, pi]\nfield u\neigenvalue E\n-u'' = E*u"
    first, second = (interpolated(spec, lambda x, n=n: [sin(n * x)]) for n in (1, 2))
    both = replace(first, models=first.models + second.models)
    assert_allclose(both.to_xarray(5, mode=1).u, [0, 1, 0, -1, 0], atol=1e-8)
    with pytest.raises(PdesymError, match="no mode 2"):
        export(both, tmp_path / "u.csv", mode=2)


@pytest.mark.parametrize(
    ("name", "grid", "message"),
    [
        ("u.xlsx", None, "end the name in one of .csv"),
        ("missing/u.csv", None, "no folder"),
        ("u.vtu", None, "write a .pvd series, or pin the rest with --grid t=2"),
        ("u.pvd", "t=1", "write a .vtu file"),
        ("u.pvd", "x=0", "VTK needs cells"),
        ("u.onnx", 5, "leave out the grid"),
    ],
)
def test_a_refusal_leaves_no_file(cooling_rod, tmp_path, name, grid, message):
    with pytest.raises(PdesymError, match=message):
        export(cooling_rod, tmp_path / name, grid=grid)
    assert not list(tmp_path.iterdir())


def test_the_command_replaces_a_file_only_when_asked(cli, cooling_rod, tmp_path):
    cooling_rod.save("run", pictures=False)
    (tmp_path / "u.csv").write_text("mine")
    refused = cli("export", "run", "u.csv")
    assert (refused.status, (tmp_path / "u.csv").read_text()) == (2, "mine") and "--overwrite" in refused.err
    assert cli("export", "run", "u.csv", "--grid", "x=1/2,t=[0,1]", "--overwrite").status == 0
    assert_allclose(pd.read_csv("u.csv").u, [1, exp(-1)])
