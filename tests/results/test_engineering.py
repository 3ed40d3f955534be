"""Expressions, cuts and whole bodies in figures; and VTK files, read back by VTK."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.quiver import Quiver
from matplotlib.text import Text
from numpy.testing import assert_allclose
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

import pdesym
from pdesym.results.export import export
from pdesym.results.figures import draw_figure

from .test_figures import shown

STRETCHED = """
space x, y in box(x = [0, 2[m]], y = [0, 0.1[m]])
field u, v
let d = [u, v]
let strain = (grad(d) + transpose(grad(d)))/2
let stress = 200[GPa]*strain
div(stress) = 0
d = [x/1000 + y/500, 0] on boundary
option method = elements
"""
BALL = "space x, y, z in ball([0, 0, 0], 1)\nfield θ\nlap(θ) = 0\nθ = x + 2*y + 3*z on boundary\noption tol = 1e-2"


@pytest.fixture(scope="module")
def bar():
    return pdesym.solve(pdesym.parse(STRETCHED))


@pytest.fixture(scope="module")
def ball():
    return pdesym.solve(pdesym.parse(BALL), method="elements")


def read(path):
    reader, sizes = vtkXMLUnstructuredGridReader(), vtkCellSizeFilter()
    reader.SetFileName(str(path))
    sizes.SetInputConnection(reader.GetOutputPort())
    sizes.Update()
    grid = sizes.GetOutput()
    arrays = [
        data.GetArray(n) for data in (grid.GetPointData(), grid.GetCellData()) for n in range(data.GetNumberOfArrays())
    ]
    cells = map(grid.GetCell, range(min(2000, grid.GetNumberOfCells())))
    edges = [
        [cell.GetEdge(n).GetPointId(k) for k in range(3)]
        for cell in cells
        if not cell.IsLinear()
        for n in range(cell.GetNumberOfEdges())
    ]
    named = {array.GetName(): vtk_to_numpy(array) for array in arrays}
    return vtk_to_numpy(grid.GetPoints().GetData()), named | {"edges": np.array(edges)}


def test_von_mises_stress_at_true_proportions(bar):
    picture = draw_figure(bar, expressions=["s = mises(stress)"]).axes[0]
    assert_allclose(shown(picture)[2], 200e6 * np.sqrt(1 + 3), rtol=1e-8)
    assert (picture.get_title(), picture.bbox.width / picture.bbox.height) == ("s [Pa]", pytest.approx(20))


def test_a_peak_is_named_within_the_figure(bar):
    figure = draw_figure(bar, expressions=["-1.234567*stress[0, 0]*(x/1[m] - 1)"], limits=(-1e8, 1e8), mesh=True)
    notes = [text for text in figure.findobj(Text) if text.get_text().startswith(("min", "max"))]
    assert {text.get_text() for text in notes} == {"min\n-2.47e+08", "max\n2.47e+08"}
    assert max(text.get_window_extent().x1 for text in notes) < figure.bbox.x1


def test_arrows_point_along_the_vector(bar):
    (arrows,) = draw_figure(bar, fields=["v"], arrows="grad(u)").axes[0].findobj(Quiver)
    assert_allclose(arrows.V / arrows.U, 2, rtol=1e-6)


def test_the_deformed_shape_and_its_mesh(bar):
    picture = draw_figure(bar, fields=["u"], deform="d", scale=100, mesh=True).axes[0]
    *_, edges = picture.collections
    assert np.max(edges.get_segments(), axis=(0, 1)) == pytest.approx([2 + 0.2 + 0.02, 0.1])
    assert "× 100" in picture.get_title()


def test_cuts_through_a_solid(ball):
    (line,) = draw_figure(ball, cut="[0, 0, 0], [0.6, 0, 0.8]").axes[0].lines
    assert_allclose(line.get_ydata(), 3 * line.get_xdata(), atol=1e-3)
    across, z, values = shown(draw_figure(ball, cut="x = y + 1").axes[0])
    assert np.hypot(across, z)[np.isfinite(values)].max() == pytest.approx(0.5**0.5, abs=0.01)
    assert np.nanmax(np.abs(values - (-0.5 + 3 * across / 2**0.5 + 3 * z))) < 1e-3


@pytest.mark.parametrize(("view", "value"), [((0, 0), 1), ((90, 0), 2), ((0, -90), -3)])
def test_a_view_shows_the_near_side(ball, view, value):
    figure = draw_figure(ball, view=view, limits=(value - 0.5, value + 0.5))
    image = figure.axes[0].images[0].get_array()
    middle = image[len(image) // 2, image.shape[1] // 2]
    assert_allclose(middle / middle.max(), [0.23, 1, 0.97], atol=0.05)  # The middle of viridis.


def test_a_figure_says_that_its_run_did_not_converge(bar):
    failed = replace(bar, summary=replace(bar.summary, status="not_converged", estimated_error=0.03))
    assert [[text.get_text()[:38] for text in draw_figure(run).texts] for run in (bar, failed)] == [
        [],
        ["NOT CONVERGED: estimated error 3.0e-02"],
    ]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"cut": "x*y = 1"}, "is no cut"),
        ({"cut": "x = 7"}, "misses the domain"),
        ({"cut": "x = 1", "grid": "y=0"}, "leave y out"),
        ({"deform": "u"}, "takes a real vector"),
        ({"view": (0, 0)}, "needs three"),
        ({"scale": 2}, "--deform"),
    ],
)
def test_refusals(bar, choices, message):
    with pytest.raises(pdesym.PdesymError, match=message):
        draw_figure(bar, **choices)


def test_vtk_holds_vectors_and_tensors(bar, tmp_path):
    export(bar, tmp_path / "a.vtu")
    x, arrays = read(tmp_path / "a.vtu")
    assert_allclose(arrays["d"], np.outer(x @ [1e-3, 2e-3, 0], [1, 0, 0]), atol=1e-12)
    assert_allclose(arrays["stress"] / 2e8, np.tile([1, 1, 0, 1, 0, 0, 0, 0, 0], (len(x), 1)), atol=1e-7)
    assert arrays["Area"].sum() == pytest.approx(0.2)


def test_vtk_follows_a_curved_wall(ball, tmp_path):
    export(ball, tmp_path / "a.vtu", expressions=["θ", "q = -grad(θ)"])
    x, arrays = read(tmp_path / "a.vtu")
    assert (tmp_path / "a.vtu").read_bytes().isascii()
    assert_allclose(arrays["θ"], x @ [1, 2, 3], atol=1e-3)
    assert np.abs(arrays["q"] + [1, 2, 3]).max() < 0.02
    assert len(np.unique(x.round(7), axis=0)) == len(x)
    assert (arrays["Volume"].min() > 0, arrays["Volume"].sum()) == (True, pytest.approx(4 * np.pi / 3, rel=0.03))
    start, end, middle = x[arrays["edges"].T]
    assert (np.linalg.norm(middle - (start + end) / 2, axis=1) < 0.1 * np.linalg.norm(end - start, axis=1)).all()
    radii = np.linalg.norm([start, end, middle, (start + end) / 2], axis=2)
    assert np.sum((np.abs(radii[:3] - 1) < 2e-4).all(0) & (radii[3] < 0.999)) > 100


def test_vtk_turns_polar_components(interpolated, tmp_path):
    spec = "coordinates polar\nspace r in [0, 1], theta in [0, 1]\nfield u\nu = 0"
    export(
        interpolated(spec, lambda r, theta: [r * np.cos(theta)]),
        tmp_path / "a.vtu",
        grid="r=0.1:1:5,theta=::5",
        expressions=["g = grad(u)"],
    )
    assert_allclose(read(tmp_path / "a.vtu")[1]["g"], np.tile([1, 0, 0], (25, 1)), atol=1e-7)


def test_a_vtk_series_on_a_mesh_keeps_a_jump(tmp_path):
    lines = ["space x, y in [0, 1]", "time t in [0, 1]", "field T", "let k = if x < 1/2 then 1 else 3"]
    lines += ["let line = if x < 1/2 then 3*x else 1 + x", "T_t = div(k*grad(T)) + 1", "T = line + t on boundary"]
    solution = pdesym.solve(pdesym.parse("\n".join([*lines, "T(x, y, 0) = line"])), method="elements", tol=1e-2)
    export(solution, tmp_path / "a.pvd", grid="t=::3", expressions=["T", "slope = T_x"])
    for frame in ElementTree.parse(tmp_path / "a.pvd").iter("DataSet"):
        x, arrays = read(tmp_path / frame.get("file"))
        assert_allclose(arrays["T"], np.minimum(3 * x[:, 0], 1 + x[:, 0]) + float(frame.get("timestep")), atol=1e-4)
        assert set(arrays["slope"].round(2)) == {1, 3}


def test_the_commands_take_expressions(cli, bar):
    bar.save("run", pictures=False)
    assert cli("export", "run", "a.csv", "--grid", "3", "--expr", "e = strain[0]").status == 0
    table = np.genfromtxt("a.csv", delimiter=",", names=True)
    assert_allclose([table["e0"], table["e1"]], 1e-3)
    assert cli("plot", "run", "a.png", "--expr", "stress", "--deform", "d", "--limits", "0,1e9").status == 0
    assert "a = u/2" in cli("export", "run", "a.nc", "--expr", "u/2").err
