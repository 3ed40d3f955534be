import pytest
import sympy as sp

from pdesym.errors import SpecError
from pdesym.language import parse, to_latex, to_spec
from pdesym.problem.subdomains import split_subdomains

x, y = sp.symbols("x y", real=True)
BRATU = "space x in [0, 1]\nfield u\nu'' + exp(u) = 0\nu = 0 on boundary\n"
PLANE = "space x, y in [0, 1]\nfield u, v, a(x)\ncomplex field psi\nlet vel = [u, v]\nlap(vel) = a*re(psi)*vel\n"
FILES = {"g.csv": b"x,g\n0,0\n0.5,1\n"}


def guesses(text):
    problem = parse(text)
    assert parse(to_spec(problem)) == problem
    return {guess.name: guess.expression for guess in problem.guesses}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BRATU, {}),
        (BRATU + "guess u = 4*sin(pi*x)", {"u": 4 * sp.sin(sp.pi * x)}),
        ("GUESS u(x) = k x\nlet k = 3\n" + BRATU, {"u": 3 * x}),
        (BRATU + "guess u = if x < 1/2 then x else 1", {"u": sp.Piecewise((x, x < sp.S.Half), (1, True))}),
        (BRATU + "exact u = x\nguess u = 2*exact(u)", {"u": 2 * x}),
        (PLANE + "guess vel = [y, -x], a = 1", {"u": y, "v": -x, "a": 1}),
        (PLANE + "guess psi = x + I*y", {"psi_re": x, "psi_im": y}),
        (PLANE + "guess psi_im = y", {"psi_im": y}),
    ],
)
def test_a_guess_gives_each_real_field_a_formula(text, expected):
    assert guesses(text) == expected


def test_a_guess_is_typeset():
    assert r"\mathrm{guess:}\ u = x^{2}" in to_latex(parse(BRATU + "guess u = x^2"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BRATU + "guess u = 1\nguess u = 2", ":6:7: error: u has a guess already, on line 5"),
        (PLANE + "guess vel = [1, 2], v = 2", ":6:21: error: v has a guess already"),
        (BRATU + "guess w = 1", ":5:7: error: undeclared field w"),
        (BRATU + "guess x = 1", ":5:7: error: x is not a field"),
        (BRATU + "guess u = 1 + u_x", ":5:11: error: a guess cannot hold u"),
        (BRATU + "guess u = integral(u)", "a guess cannot hold u"),
        (BRATU + "unknown k = 1\nguess u = k*x", "a guess cannot hold k"),
        (BRATU + "unknown k = 1\nguess k = 2", "(?s):6:7: error: the guess of an unknown belongs.*unknown k = 2"),
        (BRATU + "eigenvalue E\nguess u = 1", ":6:1: error: an eigenproblem takes no guess"),
        (BRATU + "guess u = I", "this is complex, but u is real"),
        (PLANE + "guess a = y", "this depends on y, but a does not"),
        (BRATU + "guess u", "for example: guess u = sin"),
        (BRATU + 'let g(x) = table("g.csv")\nguess u = g(x)', ":6:7: error: g.csv runs from 0 to 0.5"),
    ],
)
def test_bad_guesses_are_located(text, message):
    with pytest.raises(SpecError, match=message):
        parse(text, files=FILES)


@pytest.mark.parametrize("name", ["guess", "Guess", "gauss"])
@pytest.mark.parametrize(
    "text",
    [
        "space x in [0, 1]\nfield u\nK u = u''\nK u_x = 1 on x = 0\nK u(1) = K\nlet K = 2",
        "space x in [0, 1]\nfield u\nunknown K = 1\nK u'' + u = 0\noutput o = K",
        "space x in [0, 1]\nfield K, u\nK u = 1\nK '' = u\nK = 0 on boundary",
    ],
)
def test_a_spec_that_has_guess_as_a_name_keeps_its_equations(text, name):
    problem = parse(text.replace("K", name))
    assert not problem.guesses
    assert problem == parse(text.replace("K u", "K*u").replace("K", name)) == parse(to_spec(problem))


def test_an_equation_that_reads_as_a_guess_gets_a_warning():
    (note,) = parse(BRATU + "let guess = 4*sin(pi*x)\nguess u = guess").notes
    assert note.position.line == 6 and "this line is an equation" in note.message


def test_each_phase_has_the_guess_of_its_field():
    text = "space x, y in [-1, 1]\nfield u\nlet k = if x^2 + y^2 < 1/4 then 5 else 1\ndiv(k*grad(u)) = u^3 - 1\n"
    problem = split_subdomains(parse(text + "u = 0 on boundary\nguess u = x")).problem
    assert [(guess.name, guess.expression) for guess in problem.guesses] == [("u[1]", x), ("u[2]", x)]
