"""The generated Python, C and Fortran are run, and their values compared with independent ones."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pdesym.analysis import verify
from pdesym.analysis.manufactured import manufacture
from pdesym.errors import PdesymError, SpecError, UnsupportedError
from pdesym.language import load, parse

EULER = Path(__file__).parents[2] / "specs" / "euler_manufactured.pde"
LINE = "space x in [0, 1]\nfield u\n"


def module(problem):
    names = {}
    exec(manufacture(problem, "python"), names)
    return names


def run_python(problem, routine, points, count, folder):
    return np.array(module(problem)[routine](*np.transpose(points))).reshape(count, -1).T


def compiled(compiler, flags, source, text, count):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    source.write_text(text, "utf-8")
    built = subprocess.run([compiler, *flags, source.name, "-o", "main", "-lm"], cwd=source.parent, capture_output=True)
    assert built.returncode == 0, built.stderr.decode()
    printed = subprocess.run([source.with_name("main")], capture_output=True, check=True).stdout
    return np.array(printed.split(), dtype=float).reshape(-1, count)


def run_c(problem, routine, points, count, folder):
    show = f'for (int i = 0; i < {count}; i++) printf("%.17g ", out[i]);'
    calls = (", ".join([*map(str, point), *(f"out + {i}" for i in range(count))]) for point in points)
    main = f"int main(void) {{ double out[{count}]; {' '.join(f'{routine}({call}); {show}' for call in calls)} }}\n"
    text = "#include <stdio.h>\n" + manufacture(problem, "c") + main
    return compiled("cc", ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"], folder / "main.c", text, count)


def run_fortran(problem, routine, points, count, folder):
    calls = (", &\n".join([*(f"{x}d0" for x in point), *(f"out({i + 1})" for i in range(count))]) for point in points)
    body = "".join(f"call {routine}({call})\nprint *, out\n" for call in calls)
    main = f"program main\nuse manufactured\nimplicit none\ndouble precision :: out({count})\n{body}end program main\n"
    flags = ["-std=f2008", "-Wall", "-Wno-unused-dummy-argument", "-Werror"]
    return compiled("gfortran", flags, folder / "main.f90", manufacture(problem, "fortran") + main, count)


each_language = pytest.mark.parametrize("run", [run_python, run_c, run_fortran])


def euler_state(x, y, t):
    sin, cos, pi = np.sin, np.cos, np.pi
    rho, p = 1 + sin(pi * (x - t)) * cos(pi * y) / 10, 1 + cos(pi * (x - y - t)) / 5
    return np.array([rho, 2 + cos(pi * x) * sin(pi * (y + t)) / 10, 2 + sin(pi * (x + y)) * cos(pi * t) / 10, p])


def euler_source(point):
    """The divergence of the space-time flux, by complex steps."""
    total = 0
    for axis in range(3):
        rho, u, v, p = euler_state(*(np.array(point) + 1e-30j * np.eye(3)[axis]))
        conserved = np.array([rho, rho * u, rho * v, p / 0.4 + rho * (u**2 + v**2) / 2])
        fluxes = conserved * u + [0, p, 0, p * u], conserved * v + [0, 0, p, p * v], conserved
        total += fluxes[axis].imag * 1e30
    return total


@each_language
def test_euler_sources_and_inflow(run, tmp_path):
    problem, points = load(EULER), [(0.3, 0.8, 0.1), (0.9, 0.15, 0.45)]
    sources = run(problem, "source_terms", points, 4, tmp_path)
    np.testing.assert_allclose(sources, [euler_source(point) for point in points], rtol=1e-12)
    inflow = run(problem, "boundary_y_low", points, 4, tmp_path)
    np.testing.assert_allclose(inflow, [euler_state(x, 0, t) for x, _, t in points], rtol=1e-14)


FUNCTIONS = {
    "x/3 + 2/3 + 3e20*x^2/7e19 - x^(-2) + 1/x": lambda x: x / 3 + 2 / 3 + 30 * x**2 / 7 - x**-2 + 1 / x,
    "sech(x) + erf(x)*erfc(2*x) + asinh(x) + atanh(x) + cot(x)": lambda x: (
        1 / math.cosh(x) + math.erf(x) * math.erfc(2 * x) + math.asinh(x) + math.atanh(x) + 1 / math.tan(x)
    ),
    "sign(x)/2 + heaviside(x) + min(x, 0, x^3) + max(1/3, x) + abs(x - 1/2)": lambda x: (
        np.sign(x) / 2 + (x > 0) + min(x, 0, x**3) + max(1 / 3, x) + abs(x - 0.5)
    ),
    "(if x < 0 and x > -1/2 then 1 else if x < 0 or x > 0.9 then sqrt(-x) else x)*(if x < 0 then 2 else 3)": lambda x: (
        2 if -0.5 < x < 0 else 2 * math.sqrt(-x) if x < 0 else 3 * x
    ),
    "(2 + x)^(1/3) + 2^x + (1/2)^(-x) + e*pi + 1/sqrt(2 - x) + atan2(x, -1)": lambda x: (
        (2 + x) ** (1 / 3) + 2 * 2**x + math.e * math.pi + (2 - x) ** -0.5 + math.atan2(x, -1)
    ),
    "7": lambda x: 7,
}


@each_language
def test_functions_and_literals(run, tmp_path):
    claims = "".join(f"field u{i}\nexact u{i} = {text}\n" for i, text in enumerate(FUNCTIONS))
    problem = parse(f"space x in [0.1, 0.8]\n{claims}u5 = 7")
    points = [(-0.7,), (-0.2,), (0.4,)]
    values = run(problem, "exact_solution", points, len(FUNCTIONS), tmp_path)
    np.testing.assert_allclose(values, [[f(x) for f in FUNCTIONS.values()] for (x,) in points], rtol=1e-14)


@each_language
def test_names_that_a_language_reserves_or_cannot_spell(run, tmp_path):
    names = [
        "lambda",
        "double",
        "T",
        "θ",
        "theta",
        "pow",
        "numpy",
        "w1",
        "M_PI",
        "merge",
        "温度",
        "exact_solution",
        "k" * 80,
    ]
    claims = "".join(f"field {name}\nexact {name} = {i}*(t + int)^2\n" for i, name in enumerate(names))
    problem = parse(f"space int in [0, 1]\ntime t in [0, 1]\n{claims}lambda = 0")
    values = run(problem, "exact_solution", [(1.0, 2.0)], len(names), tmp_path)
    np.testing.assert_allclose(values[0], 9 * np.arange(len(names)))


@each_language
def test_flux_on_a_curved_boundary(run, tmp_path):
    problem = parse(
        "space x, y in disk([0, 0], 1)\nfield u\nlap(u) = 2*y\nu_n + u = exact(u_n + u) on boundary\nexact u = x^2*y"
    )
    assert run(problem, "boundary_data", [(0.6, 0.8, 0.6, 0.8)], 1, tmp_path) == pytest.approx(4 * 0.6**2 * 0.8)


def test_conditions_of_one_place_share_a_routine_and_constants_broadcast():
    text = "space x in [0, 1]\ntime t in [0, 1]\nfield u\nu_tt = u_xx\nu(x, 0) = x\n2 = u_t(x, 0)\nu_n = -1 on x = 0\n"
    names = module(parse(text + "exact u = x + 2*t"))
    np.testing.assert_array_equal(names["initial_data"]([0, 0.5], 0), [[0, 0.5], [2, 2]])
    assert names["boundary_x_low"](0, [1, 2, 3]).tolist() == [-1, -1, -1]


def test_an_integral_in_a_source_is_carried_out():
    problem = parse(LINE + "manufacture f\nu = f + integral(x*s*u(s), s, 0, 1)\nexact u = x^2")
    assert module(problem)["source_terms"](0.5) == pytest.approx(0.25 - 0.5 / 4)


def test_common_parts_are_computed_once():
    source = manufacture(load(EULER), "c").split("void source_terms")[1].split("}")[0]
    calls = re.findall(r"(?:sin|cos)\([^;]*?\)", source)
    assert len(calls) == len(set(calls)) < 20


def test_the_spec_format_reads_back_and_holds():
    assert verify(parse(manufacture(load(EULER), "pde"))).verdict == "proved"


def test_latex_spells_greek_letters():
    text = manufacture(parse("space x in [0, 1]\nfield θ\nmanufacture f\nθ'' = f\nθ(1) = 1\nexact θ = x^3"), "latex")
    assert text.isascii()
    assert [row.strip(" \\") for row in text.splitlines()[1:3]] == [r"{\theta} &= x^{3}", "f &= 6 x"]


def test_a_delta_in_a_source_is_never_dropped():
    text = LINE + "manufacture f\nu'' = f\nexact u = abs(x - 1/2)"
    with pytest.raises(UnsupportedError, match="delta"):
        manufacture(parse(text), "c")
    assert module(parse(text + "^3"))["source_terms"](0.25) == pytest.approx(1.5)


def test_a_wrong_solution_and_a_wrong_format_are_errors():
    with pytest.raises(SpecError, match=":4:1: error: the exact solution fails"):
        manufacture(parse(LINE + "u'' = 0\nu(0) = 1\nexact u = x"), "c")
    with pytest.raises(PdesymError, match="choose one of pde, latex, python, c, fortran"):
        manufacture(load(EULER), "rust")
