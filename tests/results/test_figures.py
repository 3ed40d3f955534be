from dataclasses import replace

import numpy as np
import pytest
from matplotlib.collections import LineCollection, QuadMesh
from numpy import cos, exp, pi, sin
from numpy.testing import assert_allclose
from PIL import Image

from pdesym import PdesymError, parse
from pdesym.results.convergence import draw_history
from pdesym.results.figures import draw_figure, save_figure
from pdesym.results.physical import velocity

PLANE = "space x, y in [0, 1]\n"


def shown(axes):
    """A map's pixel centres and values."""
    (image,) = axes.images
    values, (left, right, bottom, top) = image.get_array().filled(np.nan), image.get_extent()
    x = np.linspace(left, right, 2 * values.shape[1] + 1)[1::2]
    y = np.linspace(bottom, top, 2 * values.shape[0] + 1)[1::2]
    return *np.meshgrid(x, y), values


def titles(figure):
    return sorted(axes.get_title() for axes in figure.axes)


def test_a_space_time_map_with_profiles(cooling_rod):
    picture, profiles = draw_figure(cooling_rod).axes
    x, t, u = shown(picture)
    assert (picture.get_xlabel(), picture.get_ylabel()) == ("x", "t")
    assert_allclose(u, exp(-t) * sin(pi * x), atol=1e-10)
    assert [line.get_label() for line in profiles.lines] == ["t = 0", "t = 0.5", "t = 1", "t = 1.5", "t = 2"]
    assert profiles.lines[2].get_ydata().max() == pytest.approx(exp(-1))


def test_the_error_is_true_only_against_an_exact_solution_that_stands(interpolated):
    spec = "time t in [0, 1]\nfield y\ny' = 1\ny(0) = 0\nexact y = t"
    finer = interpolated(spec, lambda t: [t + 0.25 * t**2], 2)
    solution = replace(interpolated(spec, lambda t: [t + t**2], 2), references=finer.models)
    for changes, kind, size in [({"exact_error": 1.0}, "true", 1), ({"exact_refuted": True}, "estimated", 0.75)]:
        _, error = draw_figure(replace(solution, summary=replace(solution.summary, **changes))).axes
        t, values = error.lines[0].get_data()
        assert error.get_ylabel() == f"{kind} error"
        assert_allclose(values, size * t**2, atol=1e-12)


def test_a_field_is_masked_to_its_region(interpolated):
    spec = "space x in [-2, 2], y in [0, 1]\nshape core = disk([0, 0], 0.5)\nfield c in core\nc = 1 in core"
    figure = draw_figure(interpolated(spec, lambda x, y: [x + y], 1))
    x, y, values = shown(figure.axes[0])
    clear = abs(np.hypot(x, y) - 0.5) > 1e-5
    assert_allclose(values[clear], np.where(np.hypot(x, y) < 0.5, x + y, np.nan)[clear], atol=1e-9)
    assert figure.axes[0].bbox.width / figure.axes[0].bbox.height == pytest.approx(4)


def test_polar_coordinates_are_drawn_in_the_plane(interpolated):
    spec = "coordinates polar\nspace r in [1, 2], theta in [0, pi]\nfield u\nlap(u) = 0"
    (axes,) = draw_figure(interpolated(spec, lambda r, theta: [r * cos(theta)], 14)).axes
    (mesh,) = axes.findobj(QuadMesh, include_self=False)[:1]
    assert_allclose(mesh.get_array(), mesh.get_coordinates()[..., 0], atol=1e-9)


def test_time_and_z_are_sliced_away_from_a_nodal_plane(interpolated):
    spec = "space x, y, z in [0, 1]\ntime t in [0, 4]\nfield u\nu_t = lap(u)"
    figure = draw_figure(interpolated(spec, lambda x, y, z, t: [(x + 2 * y + t) * (z - 0.5)], 2))
    panels = {axes.get_title(): axes for axes in figure.axes}
    assert set(panels) == {f"u\nt = {t}, z = 0.25" for t in (0, 2, 4)} | {
        f"u\nz = {z}, t = 4" for z in (0.167, 0.5, 0.833)
    }
    x, y, u = shown(panels["u\nt = 2, z = 0.25"])
    assert_allclose(u, -(x + 2 * y + 2) / 4, atol=1e-10)


def test_a_grid_chooses_the_slices(cooling_rod):
    (axes,) = draw_figure(cooling_rod, grid="x=[0.25,0.5],t=0:1").axes
    t, u = axes.lines[1].get_data()
    assert (axes.get_xlabel(), axes.lines[1].get_label(), t[-1]) == ("t", "x = 0.5", 1)
    assert_allclose(u, exp(-t))


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        ("field p, b, a\na_x + b_y = 0", {"x": "a", "y": "b"}),
        ("time t in [0, 1]\nfield h, a, b\nh_t + div(h*[a, b]) = 0", {"x": "a", "y": "b"}),
        ("field a, b\na_x = b_y", {}),
        ("field a, b\na_xx + b_yy = 0", {}),
        ("field a, b\na_x + a_y = b", {}),
    ],
)
def test_a_flow_is_known_by_its_continuity_equation(lines, found):
    assert velocity(parse(PLANE + lines)) == found


def test_streamlines_follow_the_flow(interpolated):
    figure = draw_figure(interpolated(PLANE + "field u, v\nu_x + v_y = 0", lambda x, y: [x, -y], 1), fields=["speed"])
    x, y, speed = shown(figure.axes[0])
    assert_allclose(speed, np.hypot(x, y), atol=1e-10)
    lines = next(found for found in figure.axes[0].collections if isinstance(found, LineCollection)).get_segments()
    assert len(lines) > 5 and max(np.ptp(line.prod(1)) for line in lines) < 2e-3


def test_a_complex_field_shows_its_modulus(interpolated):
    solution = interpolated("space x in [0, 1]\ncomplex field psi\npsi' = I*psi", lambda x: [2 * cos(x), 2 * sin(x)])
    curves = {axes.get_ylabel(): axes.lines[0].get_ydata() for axes in draw_figure(solution).axes}
    assert set(curves) == {"|psi|", "psi_re", "psi_im"}
    assert_allclose(curves["|psi|"], 2)


def test_modes_are_labelled_with_their_eigenvalues(interpolated):
    spec = PLANE + "field u\neigenvalue E\n-lap(u) = E*u"
    first, second = (interpolated(spec, lambda x, y, n=n: [x**n], 2) for n in (1, 2))
    both = replace(first, models=first.models + second.models, summary=replace(first.summary, eigenvalues=[2.0, 5.0]))
    assert titles(draw_figure(both)) == ["u\nE = 2", "u\nE = 5"]
    (axes,) = draw_figure(both, mode=1).axes
    x, _, u = shown(axes)
    assert axes.get_title() == "u\nE = 5"
    assert_allclose(u, x**2, atol=1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0.0, 300.0, np.nan])
def test_a_flat_or_broken_solution_is_still_drawn(interpolated, tmp_path, value):
    solution = interpolated(PLANE + "field u, v\nu_x + v_y = 0", lambda x, y: [0 * x + 1, 0 * x], 1)
    solution = replace(solution, models=(solution.model().at(solution.model().theta * value),))
    save_figure(replace(solution, references=solution.models), tmp_path / "u.png", fields=["speed"], grid=9)
    assert np.asarray(Image.open(tmp_path / "u.png")).std() > 10


def test_the_history_shows_each_loss_term_and_its_weight():
    def record(step, weight):
        losses, weights = {"pde": 10.0**-step, "boundary": None}, {"pde": weight}
        return {"seconds": step / 10, "step": step, "loss": 1.0, "losses": losses, "weights": weights}

    losses, weights = draw_history([record(1, 1.0), record(2, 0.25)], 1e-4).axes
    assert [(line.get_label(), line.get_ydata().tolist()) for line in losses.lines] == [("pde", [0.1, 0.01])]
    assert weights.lines[0].get_ydata().tolist() == [1, 0.25]
    assert len(draw_history([record(1, 1.0)], 1e-4).axes) == 1
    assert draw_history([{"seconds": 0, "step": 0, "estimate": float("inf")}], 1e-4) is None


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("u.doc", {}, "end it in .png"),
        ("u.png", {"animate": "t"}, "ends in .gif"),
        ("u.gif", {"animate": "q"}, "not a coordinate"),
        ("u.gif", {"grid": "t=1"}, "2 to 500 frames"),
        ("u.png", {"fields": ["w"]}, "choose from u"),
        ("u.png", {"grid": "x=0,t=0"}, "nothing to draw along"),
        ("u.png", {"grid": 4000}, "at most 1,000,000 points"),
        ("u.png", {"mode": 1}, "no mode 1"),
    ],
)
def test_refusals(cooling_rod, tmp_path, name, options, message):
    with pytest.raises(PdesymError, match=message):
        save_figure(cooling_rod, tmp_path / name, **options)


def test_the_command_draws_and_animates(cli, cooling_rod):
    cooling_rod.save("rod", pictures=False)
    assert cli("plot", "rod", "--grid", "t=1").out == "rod.png\n"
    assert Image.open("rod.png").format == "PNG"
    assert cli("plot", "rod").status == 2
    assert cli("plot", "rod", "--animate", "t", "--grid", "t=::3").status == 0
    assert Image.open("rod.gif").n_frames == 3
