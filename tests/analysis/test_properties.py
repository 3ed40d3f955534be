"""A manufactured problem is never refuted, and one that is then perturbed is never accepted."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pdesym.analysis import check, refute, verify
from pdesym.language import parse

SEEDED = settings(
    max_examples=15, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)

# Smooth and real for every real argument.
WRAPPERS = [
    "sin({})",
    "cos({})",
    "atan({})",
    "tanh({})",
    "erf({})",
    "exp(sin({}))",
    "sqrt(1 + ({})^2)",
    "1/(2 + cos({}))",
]
smooth = st.recursive(
    st.sampled_from(["x", "y", "t", "x*y", "(x - 2*t)", "pi*y", "0.3"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(WRAPPERS), inner)
        | st.builds(str.format, st.sampled_from(["({} + {})", "({} - {})", "{}*{}"]), inner, inner)
    ),
    max_leaves=4,
)
domains = st.sampled_from(["[0, 1]", "disk([0.5, 0.5], 0.5)", "polygon([0, 0], [1, 0], [1, 1], [0.2, 0.9])"])
operators = st.sampled_from(
    ["u_t - lap(u)", "u_t + u*u_x - lap(u)/10", "u_t - div((1 + u^2)*grad(u))", "u_t - lap(u) + sin(u) - u_xy/2"]
)
sides = st.sampled_from(["u", "u_n", "u_n + 2*u"])
# None of these is zero at every point of the domain, of its boundary or of the start.
faults = st.sampled_from(
    ["1", "sin(3*x + y)", "(t + x)^2", "exp(-1e4*(x - 0.4)^2)", "heaviside(x - 0.999)", "abs(y - 0.5)"]
)
sizes = st.sampled_from(["1", "-1e-3", "1e-12", "-1e-25", "1e-60", "1e-150"])


def lines(domain, operator, side, solution):
    """The data are written without `manufacture` and `exact(...)`, so that each can be changed alone."""
    return [
        f"space x, y in {domain}\ntime t in [0, 1]\nfield u\nlet g = {solution} + x",
        f"{operator} = {operator.replace('u', 'g')}",
        f"{side} = exact({side}) on boundary",
        "u = g on t = 0",
        "exact u = g",
    ]


@SEEDED
@given(domains, operators, sides, smooth)
def test_a_manufactured_problem_is_well_posed_and_never_refuted(domain, operator, side, solution):
    head, _, *rest = lines(domain, operator, side, solution)
    problem = parse("\n".join([head, "manufacture f", f"{operator} = f", *rest]))
    assert check(problem).type == "parabolic"
    assert refute(problem).verdict == "undecided"
    assert verify(problem, seconds=0.1).verdict in ("proved", "numerical")


@SEEDED
@given(smooth, smooth)
def test_an_identity_that_needs_rewriting_is_never_refuted(a, b):
    claim = f"u = sin({a})*cos({b}) + cos({a})*sin({b})\nexact u = sin(({a}) + ({b}))"
    problem = parse(f"space x, y in [0, 1]\ntime t in [0, 1]\nfield u\n{claim}")
    assert verify(problem, seconds=0.1).verdict in ("proved", "numerical")


@settings(SEEDED, max_examples=30)
@given(domains, operators, sides, smooth, st.integers(1, 4), sizes, faults)
def test_a_perturbed_problem_is_never_accepted(domain, operator, side, solution, line, size, fault):
    text = lines(domain, operator, side, solution + " + x*y*t*exp(x + y + t)")
    statement, on, place = text[line].partition(" on ")
    text[line] = f"{statement} + ({size})*{fault}{on}{place}"
    assert verify(parse("\n".join(text)), seconds=0.3).verdict in ("refuted", "undecided")
