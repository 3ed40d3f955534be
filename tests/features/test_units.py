import numpy as np
import pytest
import sympy as sp

import pdesym
from pdesym.symbolic.units import name_of, unit

WALL = "space x in [0, 120[mm]]; time t in [0, 2[h]]; field T; let k = 0.04[W/(m*K)]; T(x, 0) = 20[degC]; "
HEAT = WALL + "T = 80[degC] on boundary; 30[kg/m^3]*1.4[kJ/(kg*K)]*T_t = k*T_xx; "


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2[in]", "0.0508"),
        ("3 [km/h]", "5/6"),
        ("360[deg]", "2*pi"),
        ("60[rpm]", "2*pi"),
        ("-40[degF]", "233.15"),
        ("-40[°C]", "233.15"),
        ("300[K] - 20[degC]", "6.85"),
        ("5[W/(m²·degC)]", "5"),
        ("10^5[kPa]", "10^8"),
        ("10^-3[µm]", "10^-9"),
        ("2.1e5[N/mm^2]", "2.1*10^11"),
        ("(1/2)[L]", "1/2000"),
        ("[1, 2][cm][1]", "1/50"),
        ("50[%]", "1/2"),
        ("1[kg m^-3]", "1"),
        ("1[eV]", "1.602176634*10^-19"),
    ],
)
def test_values_in_si_are_exact(parse, text, value):
    found = parse(f"space x in [0, 1]; field u; u = {text}").equations[0].rhs
    assert found == sp.sympify(value.replace("^", "**"), rational=True)


@pytest.mark.parametrize("text", ["W/m^2", "Pa", "W/(m*K)", "m/s^2", "Pa*s", "N/m", "V/m", "1/s", "mol/m^3", "ohm*m"])
def test_a_dimension_has_its_usual_name(text):
    assert name_of(unit(text).dimension) == text


def test_dimensions_are_inferred(parse):
    problem = parse(HEAT + "output flux = -k*T_x(0, 1[h]); output stored = integral(T); output hot = max(T)")
    assert problem.units == {"x": "m", "t": "s", "T": "K", "flux": "W/m^2", "stored": "m*K", "hot": "K"}
    beam = "space x, y in disk([0, 0], 5[cm]); field w; eigenvalue f; 2[N/m]*lap(w) = -f*3[kg/m^2]*w; w = 0 on boundary"
    assert parse(beam).units == {"x": "m", "y": "m", "f": "1/s^2"}


@pytest.mark.parametrize(
    ("spec", "line", "message"),
    [
        (WALL + "T_t = k*T_xx; T = 0 on boundary", 6, "T_t is in K/s, but k*T_xx is in W/m^3"),
        (HEAT + "output q = T(0, 0) + 5", 8, "5 has no unit"),
        (HEAT + "output q = T(0.05, 0)", 8, "x is in m"),
        (HEAT + "output q = exp(T(0, 0))", 8, "what exp takes has no unit"),
        (HEAT + "output q = integral(T in x < 1[s])", 8, "1[s] is in s"),
        (HEAT + "when T(0, t) > 3[m]: T = 0", 8, "3[m] is in m"),
        (HEAT + "exact T = 4[Pa]", 8, "4[Pa] is in Pa"),
        (WALL + "T_t = T_xx*1[m^2/s]; T = 20[degC] + 5[degC]*t/1[h] on boundary", 7, "difference of temperature"),
        (HEAT + "let a = 3[furlongz]", 8, "unknown unit furlongz"),
        (HEAT + "let a = 3[W/m*K]", 8, "two ways"),
        (HEAT + "let a = 1/2[m]", 8, "(1/2)[m], or 1/(2[m])"),
        (HEAT + "let a = 3[dB]", 8, "dB"),
        (HEAT + "let a = 3[m^9^9^9]", 8, "cannot be read"),
    ],
)
def test_what_does_not_fit_is_located(refusal, spec, line, message):
    found = refusal(spec)
    assert found[0] == line
    assert message in found[1]


def test_temperatures_may_be_interpolated(parse):
    line = "T = 20[degC]*(1 - t/2[h]) + 80[degC]*t/2[h] + 5[K]*sin(t/1[min]) on boundary"
    assert parse(f"{WALL}T_t = T_xx*1[m^2/s]; {line}").units["T"] == "K"


def test_files_are_converted(solved, tmp_path):
    minutes = np.linspace(0, 10, 11)
    rows = "".join(f"{t},{20 + 60 * np.exp(-t / 5)}\n" for t in minutes)
    (tmp_path / "log.csv").write_text(f"t [min],T (°C)\n{rows}", "utf-8")
    (tmp_path / "room.csv").write_text("time [h],air [degF]\n0,68\n1,68\n")
    spec = 'time t in [0, 10[min]]; field T; unknown tau = 2[min]; let air(t) = table("room.csv"); data "log.csv"'
    summary = solved(f"{spec}; tau*T' = air(t) - T; T(0) = 80[degC]").summary
    assert (summary.unknowns["tau"], summary.units["tau"]) == (pytest.approx(300, rel=1e-4), "s")
    (tmp_path / "log.csv").write_text(f"t [min],T [mm]\n{rows}")
    with pytest.raises(pdesym.SpecError, match="T is in m"):
        solved(f"{spec}; tau*T' = air(t) - T; T(0) = 80[degC]")


def test_a_spec_without_units_reads_a_table_as_it_stands(parse, tmp_path):
    (tmp_path / "g.csv").write_text("t [min],g [L]\n0,1\n2,3\n")
    problem = parse('time t in [0, 2]; field u; let g(t) = table("g.csv"); u = g(t)')
    assert problem.equations[0].rhs.args[0].value.values.tolist() == [1, 3]
