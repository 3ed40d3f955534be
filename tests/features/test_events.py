import numpy as np
import pytest

import pdesym

BALL = "time t in [0, 40]; field y; y'' = -9.81; y(0) = 10; y'(0) = 0; "
ROOM = "time t in [0, 12]; field T, h; T' = -0.3*(T - 10) + 5*h; h' = 0; T(0) = 10; h(0) = 1; when T > 25: h = 0; "
SAW = "time t in [0, 3.5]; field y; y' = 1; y(0) = 0; "


def times(solution, line):
    return [firing["time"] for firing in solution.summary.events if firing["line"] == line]


def test_a_thermostat(solved, parse):
    solution = solved(spec := ROOM + "when T < 23: h = 1")
    first, cooling, heating = np.log([10, 15 / 13, 11 / 5]) / 0.3
    assert times(solution, 7) == pytest.approx([first, first + cooling + heating], rel=1e-9)
    assert solution(t=[first - 1e-6, first + 1e-6])["h"] == pytest.approx([1, 0], abs=1e-9)
    assert pdesym.solve(parse(spec), resume=solution).summary.events == solution.summary.events


def test_a_schedule_is_met_between_any_samples(solved):
    spec = "time t in [0, 10]; field c; c' = -c; c(0) = 0; when mod(t - 1, 4) < 0.001: c = c + 1; output last = c(10)"
    assert solved(spec).summary.outputs["last"] == pytest.approx(np.exp([-9, -5, -1]).sum(), rel=1e-6)


def test_a_graze_fires_once(solved):
    spec = "time t in [0, 9]; field y, n; y'' = -y; n' = 0; y(0) = n(0) = 0; y'(0) = 1; when y > 0.999999: n = n + 1"
    assert times(solved(spec), 7) == pytest.approx(np.arcsin(0.999999) + np.array([0, 2 * np.pi]), abs=1e-3)


def test_events_that_fire_together_read_the_same_state(solved):
    spec = "time t in [0, 1.5]; field a, b; a' = 1; b' = 0; a(0) = 0; b(0) = -3; when a > 1: a = b; when a > 1: b = a"
    assert solved(spec)(t=1.5) == pytest.approx({"a": -2.5, "b": 1})


def test_a_field_is_reset(solved):
    rod = "space x in [0, 1]; time t in [0, 0.2]; field u; u_t = u_xx; u = 0 on boundary; u(x, 0) = sin(pi*x)"
    solution = solved(f"{rod}; when integral(u) < 1/pi: u = 2*u")
    half_life = np.log(2) / np.pi**2
    assert times(solution, 7) == pytest.approx([half_life, 2 * half_life], rel=1e-4)
    assert solution(x=0.5, t=0.2)["u"] == pytest.approx(4 * np.exp(-0.2 * np.pi**2), rel=1e-4)


def test_an_event_beside_a_delay(solved):
    solution = solved("time t in [0, 2]; field y; y' = y(t - 1); y = 1 in t < 0; when t > 0.5: y = 0")
    assert solution(t=2)["y"] == pytest.approx(0.5 + 0.625 + 0.125, rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "line", "message"),
    [
        (BALL + "when y < 0: y' = -0.3*y'", 6, "never stops firing as t nears 2.65"),
        (BALL + "when y < 0: y' = -0.001*y'", 6, "never stops firing"),
        (ROOM + "when T < 25: h = 1", 7, "leave a gap"),
        ("time t in [0, 1]; field y, h; y' = h; h = 1; y(0) = 0; when y > 0.5: h = 0", 6, "h_t = 0"),
        (
            "time t in [0, 1]; field y; unknown a = 1; y' = a; y(0) = 0; y(1) = 1; when y > 2: y = 0",
            7,
            "initial values",
        ),
    ],
)
def test_misuse(refusal, spec, line, message):
    found = refusal(spec, solves=True)
    assert (found[0], message in found[1]) == (line, True)


@pytest.mark.parametrize(
    ("spec", "verdict"),
    [
        (SAW + "when y > 1: y = 0; exact y = mod(t, 1)", "numerical"),
        (SAW + "when y > 1.2: y = 0; exact y = mod(t, 1)", "refuted"),
        (SAW + "when y > 1: y = 0.1; exact y = mod(t, 1)", "refuted"),
        (SAW + "when y > 1: y = 0; exact y = t", "refuted"),
    ],
)
def test_verdicts(parse, spec, verdict):
    assert pdesym.verify(parse(spec)).verdict == verdict
