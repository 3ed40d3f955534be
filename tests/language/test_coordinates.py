"""Curvilinear operators against the Cartesian ones, through the change of coordinates."""

import pytest
import sympy as sp

from pdesym.errors import SpecError
from pdesym.language import expression_text, parse, parse_expression

r, theta, phi, z, X, Y, Z = sp.symbols("r theta phi z X Y Z", real=True)
POINT = {r: 0.7, theta: 0.9, phi: 0.4, z: 0.3}
CYLINDER = sp.Matrix([r * sp.cos(theta), r * sp.sin(theta), z])
SPHERE = sp.Matrix([r * sp.sin(theta) * sp.cos(phi), r * sp.sin(theta) * sp.sin(phi), r * sp.cos(theta)])
GENERAL = sp.Matrix([X**2 * Y + Z**3, Y * Z**2 * X, X**3 - Z * Y**2])
SWIRL = sp.Matrix([X * Z**2 - Y * (X**2 + Y**2) * Z, Y * Z**2 + X * (X**2 + Y**2) * Z, (X**2 + Y**2) * Z**3])
RADIAL = (X**2 + Y**2 + Z**2) * sp.Matrix([X, Y, Z])


@pytest.mark.parametrize(
    ("system", "position", "directions", "declared", "vector"),
    [
        ("cylindrical", CYLINDER, (r, theta, z), 3, GENERAL),
        ("cylindrical", CYLINDER, (r, z, theta), 3, GENERAL),
        ("cylindrical", CYLINDER, (r, z, theta), 2, SWIRL),
        ("spherical", SPHERE, (r, theta, phi), 3, GENERAL),
        ("spherical", SPHERE, (r, theta, phi), 2, SWIRL),
        ("spherical", SPHERE, (r, theta, phi), 1, RADIAL),
    ],
)
def test_operators(system, position, directions, declared, vector):
    units = [position.diff(q) / sp.sqrt(sp.trigsimp(position.diff(q).dot(position.diff(q)))) for q in directions]
    basis = sp.Matrix.hstack(*units).replace(sp.Abs, lambda a: a)
    moved = dict(zip((X, Y, Z), position))
    components = (basis.T * vector.xreplace(moved)).subs({q: sp.Rational(1, 2) for q in directions[declared:]})
    ranges = ", ".join(f"{q} in [0, 1]" for q in directions[:declared])
    problem = parse(
        f"coordinates {system}\nspace {ranges}\nfield u\nlet w = [{', '.join(map(expression_text, components))}]\nu = 0"
    )
    gradient = vector.jacobian([X, Y, Z])
    matrix = vector * vector.T + gradient.T

    def divergence(rows):
        return sp.Matrix([rows[i, :].T.jacobian([X, Y, Z]).trace() for i in range(rows.rows)])

    curl = sp.Matrix(
        [gradient[2, 1] - gradient[1, 2], gradient[0, 2] - gradient[2, 0], gradient[1, 0] - gradient[0, 1]]
    )
    expected = {
        "div(w)": divergence(vector.T),
        "lap(dot(w, w))": divergence(sp.Matrix([vector.dot(vector)]).jacobian([X, Y, Z])),
        "grad(w)": basis.T * gradient * basis,
        "lap(w)": basis.T * divergence(gradient),
        "curl(w)": basis.T * curl,
        "div(outer(w, w) + transpose(grad(w)))": basis.T * divergence(matrix),
    }
    for text, truth in expected.items():
        found = [float(part.subs(POINT)) for part in parse_expression(problem, text).values()]
        wanted = [float(entry) for entry in truth.xreplace(moved).subs(POINT)]
        assert found + [0] * (len(wanted) - len(found)) == pytest.approx(wanted, abs=1e-10), text


AXISYMMETRIC = "coordinates cylindrical\nspace r, z in [0, 1]\nfield u, w\nlap(u) = 0\n"


def test_divergence_is_in_conservation_form():
    problem = parse(AXISYMMETRIC)
    u = problem.fields[0].function
    assert problem.equations[0].lhs == sp.Derivative(r * u.diff(r), r) / r + u.diff(z, 2)


def test_two_components_suffice_without_swirl_and_the_hoop_terms_stay():
    problem = parse(AXISYMMETRIC)
    found = parse_expression(problem, "dot(grad([r^2, 0]), [1, 0]) + lap([r^2, 0]) + grad(z)")
    assert list(found.values()) == [2 * r + 3, 1]
    with pytest.raises(SpecError, match=r"eye\(3\)"):
        parse_expression(problem, "div(u*eye(2))")


def test_the_axis_is_no_boundary_and_integrals_have_their_elements():
    problem = parse(
        "coordinates spherical\nspace r in [0, 2], theta in [0, pi]\nfield u\nu = 0 on boundary\n"
        "output area = integral(u on boundary)"
    )
    assert [equation.place.fixed_coordinates for equation in problem.equations] == [((r, 2),)]
    body = problem.outputs[0].expression.body / problem.fields[0].function
    assert sp.integrate(body.subs(r, 2), (theta, 0, sp.pi)) == 16 * sp.pi


def test_a_radius_needs_its_system():
    with pytest.raises(SpecError, match="coordinates cylindrical"):
        parse("space r in [0, 1]\nfield u\nlap(u) = 1")


def test_a_problem_typesets_itself_without_the_volume_element():
    text = parse("coordinates polar\nspace r in [0, 1]\nfield u\nintegral(u) = 0.000125")._repr_latex_()
    assert text == (
        r"$$\begin{gathered}r \in \left[0, 1\right] \\ \int_{\Omega} u\,dV = \frac{1}{8000}\end{gathered}$$"
    )
