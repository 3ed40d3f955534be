import re
import time

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

from pdesym.errors import SpecError
from pdesym.language import load, parse, to_latex, to_spec
from pdesym.resources import shipped

SPECS = sorted(shipped("specs").glob("*.pde"))
QUICK = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_a_shipped_spec_parses_prints_and_typesets(path):
    problem = load(path)
    assert path.read_text("utf-8").startswith("# ")
    assert not [note for note in problem.notes if note.severity == "warning"]
    assert parse(to_spec(problem), files=problem.source.files) == problem
    for line in to_latex(problem)[:3]:
        assert MathTextParser("path").parse(f"${line}$").width > 0


ATOMS = [
    "x",
    "y",
    "t",
    "u",
    "v",
    "u_x",
    "v_xy",
    "nu",
    "2",
    "0.3",
    "1.5e-7",
    "pi",
    "e",
    "psi",
    "I",
    "u(0, y, t)",
    "a",
    "k",
]
FORMS = [
    *["({} + {})", "({} - {})", "{}*{}", "{}/({})", "-{}", "({})^2", "({})^(-1/2)", "2^({})", "({})_x", "({})_t"],
    *["sin({})", "exp({})", "abs({})", "log({})", "max({}, {})", "re({})", "conj({})", "heaviside({})", "lap({})"],
    *["(if x < 1/2 or y > t then {} else {})", "integral({})", "integral({}*u(s, y, t), s, 0, x)", "g({})"],
    *["integral({} on boundary)", "div({}*grad({}))", "delta(x - 1/2)*{}", "({})(t = 1)"],
]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=8,
)
DOMAINS = [
    "space x, y in [0, 1]",
    "space x, y in box(x = [0, 1], y = [0, 1]) - disk([0.5, 0.5], 0.2)",
    "space x, y in [0, 1]\nperiodic y",
    "coordinates polar\nspace x, y in [0, 1]",
]
PLACES = ["", "in domain", "on boundary", "on t = 0", "on x = 1 and y < 1/2", "in disk([0, 0], 1)", "on rest"]


@settings(QUICK, max_examples=120)
@given(st.sampled_from(DOMAINS), EXPRESSIONS, EXPRESSIONS, st.sampled_from(PLACES))
def test_a_printed_problem_parses_back_to_itself(domain, lhs, rhs, place):
    text = f"""{domain}
        time t in [0, 1]
        field u, v, a(x)
        complex field psi
        unknown nu = 1
        let k = if x < 1/2 then 1 else 2
        let g(w) = w^2 - w
        psi_t + {lhs} = {rhs} {place}"""
    try:
        problem = parse(text)
    except SpecError:
        assume(False)
    assert parse(to_spec(problem)) == problem
    assert to_latex(problem)


PIECES = [*"()[]=,+-*/^'\"_.&<# \n²∇Δπ∈01", "\\", "\0", " on ", " in ", " and ", " not ", "1e999", "I", "x", "t", "u"]
EDITS = st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 3), st.integers(0, 9999)), min_size=1, max_size=3)


@settings(QUICK, max_examples=300)
@given(st.sampled_from(SPECS), EDITS)
def test_random_edits_give_a_problem_or_a_located_error(path, edits):
    tokens = re.findall(r"[^\W_]+|\W|_", path.read_text("utf-8").split("\n", 1)[1])
    for where, removed, inserted in edits:
        start, choices = where % (len(tokens) + 1), [*PIECES, *tokens]
        tokens[start : start + removed] = [choices[inserted % len(choices)]]
    text = "".join(tokens)
    try:
        problem = parse(text, folder=path.parent)
    except SpecError as error:
        assert error.diagnostics
        for diagnostic in error.diagnostics:
            at = diagnostic.position
            assert at.text == text.split("\n")[at.line - 1]
            assert 1 <= at.column <= len(at.text)
    else:
        assert parse(to_spec(problem), files=problem.source.files) == problem


def chain(first, step, count):
    return f"let a0 = {first}\n" + "".join(f"let a{i + 1} = {step.replace('@', f'a{i}')}\n" for i in range(count))


@pytest.mark.parametrize(
    "text",
    [
        "u = 9^9^9^9",
        "u = 1e999999999",
        "u = " + "9" * 5000,
        "u = (2*x)^(10^9)",
        "u = exp(exp(exp(9)))",
        "u = exp(-10^9*log(3))",
        "u = eye(10^6)",
        "u = sum(sum(m*n*x, m, 1, 1000), n, 1, 1000)",
        "u = 1\n" * 30_000,
        "u = " + "(" * 5000 + "x" + ")" * 5000,
        "u = " + "x^" * 5000 + "x",
        "u = x" + " + x" * 100_000,
        "u_" + "x" * 17 + " = 0",
        "diff(u, x, 10^9) = 0",
        "u = diff(exp(sin(exp(x))/(1 + tanh(x)^x)), x, 16)",
        "u = re((x + I*u)^1000)",
        chain("x", "sin(@) + cos(@)", 60),
        chain("3", "@*@", 60),
        chain("1", "exp(-@)", 70),
        chain("x", "max(@, 1 - @)", 60),
        chain("x", "(if @ < 1 then @ else 2*@)", 60),
        "u = (2^x)^(1e300/x)",
        "u = x" + " + x" * 10_000,
        "u = " + "a" * 1000,
        chain("x", "sin(@)", 500),
        chain("[x, x]", "[@, @]", 60),
        chain("u", "lap(@ + u)", 60),
        "let f0(s) = s\n" + "".join(f"let f{i + 1}(s) = f{i}(2*s) + f{i}(3*s + 1)\n" for i in range(40)) + "u = f40(x)",
    ],
    ids=lambda text: text[:24],
)
def test_a_runaway_spec_is_refused_quickly(text):
    start = time.process_time()
    with pytest.raises(SpecError, match="limit"):
        parse(f"space x in [0, 1]\nfield u\nu_x = 1\n{text}")
    assert time.process_time() - start < 2
