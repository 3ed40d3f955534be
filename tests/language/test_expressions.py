import pytest
import sympy as sp

from pdesym.errors import SpecError
from pdesym.language import load, parse, parse_expression, parse_option, parse_stage, to_latex, to_spec
from pdesym.symbolic.nodes import At, LineIntegral, expand_derivatives

x, y, t, s = sp.symbols("x y t s", real=True)
u, v = (sp.Function(name, real=True)(x, y, t) for name in "uv")
HEAD = """space x, y in [0, 1]
time t in [0, 1]
field u, v
let k = 2
let f = sin(x)
let g(a) = a^3 - a
let h(x, a) = x*a
let L(w) = lap(w)
let vel = [u, v]
let k_x = 3
"""
D = sp.Derivative


def value(text, extra=""):
    parts = list(parse_expression(parse(f"{HEAD}{extra}\nu_t = v"), text).values())
    return parts[0] if len(parts) == 1 else parts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1", sp.Rational(1, 10)),
        ("2e11 + .5E-1", 2 * 10**11 + sp.Rational(1, 20)),
        ("-x^2", -(x**2)),
        ("2^3^2 + 2**-1", sp.Rational(1025, 2)),
        ("1 - x - y", 1 - x - y),
        ("x/y/t", x / (y * t)),
        ("x/-y*t", -x * t / y),
        ("2 pi x(1 - x)", sp.Mul(2, sp.pi, x, 1 - x)),
        ("2^3 x", 8 * x),
        ("e^(-t)sin(x)", sp.exp(-t) * sp.sin(x)),
        ("e^-x^2", sp.exp(-(x**2))),
        ("k(1 - x)", 2 - 2 * x),
        ("k_x", 3),
        ("u u_x", u * u.diff(x)),
        ("u_txx - u_xtx", 0),
        ("u_x^2", u.diff(x) ** 2),
        ("diff(u, x, 2, t)", u.diff(x, 2, t)),
        ("(k*u_x)_x", 2 * u.diff(x, 2)),
        ("(f*u_x)_x", D(sp.sin(x) * u.diff(x), x)),
        ("f_xx", -sp.sin(x)),
        ("abs(x - 1/2)_x", D(sp.Abs(x - sp.S.Half), x)),
        ("g(u)", u**3 - u),
        ("g'(u)", 3 * u**2 - 1),
        ("h(2, x)", 2 * x),
        ("h_x(0, y)", y),
        ("L(L(u))", D(u.diff(x, 2) + u.diff(y, 2), x, 2) + D(u.diff(x, 2) + u.diff(y, 2), y, 2)),
        ("f(x = pi/2)", 1),
        ("u(x, y, 0)_t", At(u.diff(t), sp.Tuple(t), sp.Tuple(0))),
        ("grad(vel)[0][1]", u.diff(y)),
        ("dot(grad(vel), vel)[1]", u * v.diff(x) + v * v.diff(y)),
        ("div([[x, 3*y], [y, 0]])", [4, 0]),
        ("(2 vel·∇)u", 2 * u * u.diff(x) + 2 * v * u.diff(y)),
        ("(x*vel)_t[1]", D(x * v, t)),
        ("det([[x, 2, 0], [1, y, 0], [5, 7, 3]])", 3 * x * y - 6),
        ("sum(sum(x^m, m, 1, n), n, 1, 2)", 2 * x + x**2),
        ("curl(vel)", v.diff(x) - u.diff(y)),
        ("curl(u)", [u.diff(y), -u.diff(x)]),
        ("trace(outer(vel, [1, 2]) + eye(2))", u + 2 * v + 2),
        ("cross([1, 0, 0], [0, 1, 0])", [0, 0, 1]),
        ("if x < 1/2 then 1 else if 0 < y <= t then 2 else 3", sp.Piecewise((1, 2 * x < 1), (3, True))),
        (
            "integral(s*u(s, y, t), s, 0, x)",
            LineIntegral(s * At(u, sp.Tuple(x), sp.Tuple(s)), sp.Tuple(s), sp.S.Zero, x),
        ),
        ("x² y³ − 2×10⁻³", x**2 * y**3 - sp.Rational(1, 500)),
        ("∇²u − Δu + ∇·vel", u.diff(x) + v.diff(y)),
        ("vel·∇u", u * u.diff(x) + v * u.diff(y)),
        ("𝑢ₓₓ\u00a0+\u200b SIN²(π x)", u.diff(x, 2) + sp.sin(sp.pi * x) ** 2),
        ("abs(u + I*v)^2", u**2 + v**2),
        ("1/(x + I)", [x / (x**2 + 1), -1 / (x**2 + 1)]),
        ("conj(exp(I*x))", [sp.cos(x), -sp.sin(x)]),
    ],
)
def test_meaning(text, expected):
    found = value(text)
    if isinstance(expected, sp.Piecewise):
        points = [(0, 0, 0), (1, 0.5, 0.5), (1, 0.6, 0.5), (1, 0, 1)]
        assert [found.subs(zip((x, y, t), point)) for point in points] == [1, 2, 3, 3]
    else:
        assert found == expected


@pytest.mark.parametrize("text", ["(x + I*y)^(1/3)", "tanh(x + I*y)", "log(x - I*y)", "2^(I*x)", "sech(x + I*y)^-2"])
def test_complex_parts_agree_with_complex_arithmetic(text):
    z, w = 0.3 + 0.7j, 0.3 - 0.7j
    expected = {"(": z ** (1 / 3), "t": sp.tanh(z), "l": sp.log(w), "2": 2**0.3j, "s": sp.cosh(z) ** 2}[text[0]]
    real, imaginary = (float(part.subs({x: 0.3, y: 0.7})) for part in value(text))
    assert complex(real, imaginary) == pytest.approx(complex(expected))


def test_a_function_does_not_capture_the_variable_of_an_outer_integral():
    outer = value("integral(F(s), s, 0, 1)", "let F(a) = integral(a*s, s, 0, 1)")
    assert outer.body.free_symbols == {s}


def test_declarations_win_over_built_in_names():
    problem = parse("time time in [0, 1]\nfield e, ΔT\nlet I = 2, pi = 3, lambda = 5\ne' = I*pi*lambda*ΔT")
    assert problem.equations[0].rhs == 30 * problem.fields[1].function


def test_the_derivative_of_a_flux_with_an_absolute_value():
    flux = expand_derivatives(value("(abs(u_x)*u_x)_x"))
    assert flux.subs(u, -(x**3)).doit().subs(x, 2) == -36 * 2**3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1/2x", r"1/\(2\*x\) or \(1/2\)\*x"),
        ("1/2 x", "two ways"),
        ("2^3x", r"2\^\(3\*x\) or 2\^3\*x"),
        ("x^2(1 - x)", "two ways"),
        ("u(1 - u)", r"u\*\(1 - u\)"),
        ("f(x)", r"f\*\(x\)"),
        ("f(1 - x)", r"f\*\(1 - x\)"),
        ("k(u)", r"k\*\(u\)"),
        ("delta(x - 1)", "built-in"),
        ("2E-1", r"2\*E - 1"),
        ("1 000", "operator"),
        ("vel_n", "component"),
        ("(vel)_x", "component"),
        ("grad(vel)^T", "transpose"),
        ("2*[x + 1] + x", "round ones"),
        ("du/dt", "u_t"),
        ("pow(x, 2)", r"x\^2"),
        ("f(x, y, t)", "f alone"),
        ("sum(x, n, 1, x)", "constant"),
        ("vel + u", "does not match"),
        ("vel*vel", "dot"),
        ("vel[2]", "0 to 1"),
        ("sin x", "brackets"),
        ("sin^-1(x)", "asin"),
        ("∇u^2", "two ways"),
        ("Re*u", "undeclared name Re"),
        ("πx", r"π\*x"),
        ("xⁿ", "plain characters"),
        ("1½", "plain characters"),
        ("u'", "one coordinate"),
        ("u(y, x, t)", "order"),
        ("u(2, y, t)", "outside"),
        ("(x*u(0, y, t))_x", "two ways"),
        ("u/0", "division by zero"),
        ("x*log(0)", "finite"),
        ("(-8)^(1/3)", "not real"),
        ("1 + if x < 1 then 1 else 2", "brackets"),
        ("(if x < 1 then 1)", "else"),
        ("__import__('os')", "unexpected"),
    ],
)
def test_refused(text, message):
    with pytest.raises(SpecError, match=message):
        value(text, "let delta = 0.1, E = 3")


def test_independent_errors_come_together_each_once():
    text = "space x in [0, 1]\nfield u\nlet kappa = 1\nlet a = b\nu'' = kapa\nu(0) = (a\nu(1) = a\nu'(0) = 1 +* 2\n"
    with pytest.raises(SpecError) as caught:
        parse(text, name="s.pde")
    found = caught.value.diagnostics
    assert [str(d.position) for d in found] == ["s.pde:4:9", "s.pde:5:7", "s.pde:6:8", "s.pde:8:12"]
    assert found[1].fix == "did you mean kappa?"


def test_a_position_follows_continued_lines_and_changed_characters():
    with pytest.raises(SpecError, match="<spec>:5:9: error: undeclared name q"):
        parse("space x in [0, 1]\nfield u\nuₓₓ = 1 +  # more\n\n   uₓ + q")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("let u_x = 1", "also a derivative"),
        ("let x = 1", "already declared"),
        ("let a = b\nlet b = a", "circular"),
        ("let p(a) = p(a + 1)\nu = p(1)", "circular"),
        ("feild w", "did you mean field"),
        ("let if = 1", "reserved"),
        ("time s in [0, 1]", "at most one"),
        ("param p in [1, 0]", "empty"),
        ("k = 2*x", "holds no field"),
        ("u = exp(I*x)", "complex field"),
        ("u = 0 at x = 0", "follows `on`"),
        ("const c = 1", "declared by `let`"),
        ("option tol = 1\noption tol = 2", "already set"),
        ("u < 1", "expected ="),
        ("output a = u(x, 0, t)", "depends on x"),
        ("u = exact(u) on boundary", "exact solution of u"),
    ],
)
def test_bad_statement(line, message):
    with pytest.raises(SpecError, match=message):
        parse(f"{HEAD}u_t = v\n{line}")


def test_constants_replace_lets():
    text = "space x in [0, L]\nfield u\nlet L = 1\nlet kappa = 1\nlet spare = 2\nu'' = kappa"
    problem = parse(text, constants={"L": "2*pi", "kappa": 0.1})
    assert (problem.coordinates[0].high, problem.equations[0].rhs) == (2 * sp.pi, sp.Rational(1, 10))
    assert parse_expression(problem, "kappa") == {"kappa": sp.Rational(1, 10)}
    assert [note.message for note in problem.notes] == ["spare is declared but never used"]
    with pytest.raises(SpecError, match="did you mean kappa"):
        parse(text, constants={"kapa": 2})


def test_long_fractions_are_printed_as_decimals():
    problem = parse(f"{HEAD}u_t = 1.17e-7*u_xx + 2e11*v + x/3")
    assert "u_t = x/3 + 2e11*v + 1.17e-7*u_xx" in to_spec(problem)
    assert r"1.17 \cdot 10^{-7}" in to_latex(problem)[1]


def test_options_and_stages():
    stage = parse_stage("decompose(x=[0, pi/2], preset=xpinn, share=True)")
    assert (stage.name, dict(stage.arguments)) == (
        "decompose",
        {"x": (0, pytest.approx(1.5707963267948966)), "preset": "xpinn", "share": True},
    )
    texts = ["max-time=1e3", "tol = 1e-6", "optimizer=l-bfgs", 'device="cuda:0"', "hidden=(8, 8)"]
    found = {option.name: option.value for option in map(parse_option, texts)}
    assert found == {"max_time": 1000, "tol": 1e-6, "optimizer": "l-bfgs", "device": "cuda:0", "hidden": (8, 8)}
    assert parse(f"{HEAD}u_t = v\nstage decompose(x = [k/4])").stages[0].arguments == (("x", (0.5,)),)
    with pytest.raises(SpecError, match="tol = 1e-6"):
        parse_option("tol")


def test_a_file_as_windows_saves_it(tmp_path):
    text = "SPACE x ∈ [0, π]\nField θ\nθ″ = −θ\n"
    path = tmp_path / "a.pde"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(path) == parse("space x in [0, pi]\nfield θ\nθ_xx = -θ")
    path.write_bytes(text.encode("utf-16"))
    with pytest.raises(SpecError, match="UTF-8"):
        load(path)
    with pytest.raises(SpecError, match=r"did you mean a\.pde"):
        load(tmp_path / "b.pde")
