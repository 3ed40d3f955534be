from itertools import product

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay

import pdesym
from pdesym.geometry.mesh import Mesh, lagrange
from pdesym.methods.elements import system
from pdesym.training.cholesky import NotDefiniteError
from pdesym.training.frontal import CellMatrices, Frontal, Pattern
from pdesym.training.iterative import ConjugateGradients, single_precision
from pdesym.training.shifted import ShiftedIteration


def tick():
    pass


def random_matrix(dimension, degree, points, kind, leaf=60):
    """On a random mesh, with some unknowns fixed. Also gives the dense matrix."""
    rng = np.random.default_rng(points)
    vertices = rng.uniform(size=(points, dimension))
    mesh = Mesh.straight(vertices, Delaunay(vertices).simplices.astype(np.int64))
    numbers, private = mesh.numbering(degree)[:, ::-1].copy(), len(lagrange(dimension, degree).entity_dofs[-1][0])
    is_fixed = rng.uniform(size=numbers.max() + 1) < 0.1
    is_fixed[numbers[:, :private]] = False
    values = rng.normal(size=(*numbers.shape, numbers.shape[1]))
    symmetric = values @ values.mT + np.eye(numbers.shape[1])
    values = {"definite": symmetric, "indefinite": symmetric - 15 * np.eye(numbers.shape[1]), "general": values}[kind]
    dense = np.zeros((len(is_fixed),) * 2)
    np.add.at(dense, (numbers[:, :, None], numbers[:, None]), values)
    pattern = Pattern(numbers, private, is_fixed, mesh.parts, torch.device("cpu"), leaf)
    return CellMatrices(pattern, torch.tensor(values)), dense


def dense_solution(matrix, dense, right):
    free, x = ~matrix.pattern.is_fixed, np.zeros_like(right)
    x[free] = np.linalg.solve(dense[free][:, free], right[free])
    return x


@pytest.mark.parametrize(
    ("shape", "kind"),
    [*product([(2, 5, 50), (2, 1, 3), (3, 2, 120), (3, 4, 16)], ["definite", "indefinite", "general"])],
)
def test_the_multifrontal_method_agrees_with_a_dense_solve(shape, kind):
    matrix, dense = random_matrix(*shape, kind, leaf=10)
    right = np.random.default_rng(0).normal(size=(len(dense), 3))
    factors, expected = Frontal(matrix, kind == "definite", tick), dense_solution(matrix, dense, right)
    assert matrix.is_symmetric == (kind != "general")
    for columns in (slice(None), 0):
        given = torch.tensor(right)[:, columns]
        assert np.allclose(matrix @ given, dense @ right[:, columns])
        assert np.abs(factors.solve(given).numpy() - expected[:, columns]).max() < 1e-7 * np.abs(expected).max()


def test_cholesky_succeeds_just_below_the_lowest_eigenvalue_and_not_just_above():
    matrix, dense = random_matrix(2, 4, 30, "definite")
    free, pattern = ~matrix.pattern.is_fixed, matrix.pattern
    lowest = np.linalg.eigvalsh(dense[free][:, free])[0]
    identity = CellMatrices(
        pattern, torch.diag_embed(1 / pattern.indices.flatten().bincount().double()[pattern.indices])
    )
    Frontal(matrix.plus(-(1 - 1e-9) * lowest, identity), True, tick)
    with pytest.raises(NotDefiniteError):
        Frontal(matrix.plus(-(1 + 1e-9) * lowest, identity), True, tick)


@pytest.mark.parametrize(
    ("kind", "is_jacobi", "falls_back"),
    [("definite", False, False), ("definite", True, True), ("indefinite", True, True)],
)
def test_conjugate_gradients_reach_double_precision_or_hand_over(kind, is_jacobi, falls_back):
    matrix, dense = random_matrix(3, 2, 40, kind)
    preconditioner = (lambda r: r / matrix.diagonal().abs()) if is_jacobi else single_precision(matrix, tick)
    solver = ConjugateGradients(matrix, preconditioner, 4, lambda: Frontal(matrix, kind == "definite", tick), tick)
    right = 1e-60 * np.random.default_rng(0).normal(size=len(dense))
    assert np.allclose(1e60 * solver.solve(torch.tensor(right)), 1e60 * dense_solution(matrix, dense, right), atol=1e-9)
    assert (solver.successor is not None, solver.is_definite) == (falls_back, kind == "definite")


@pytest.fixture(params=["two levels", "single precision"])
def iterations(request, monkeypatch):
    """Makes small problems iterate, and gives the solvers that do."""
    made = []
    costs = {"PRODUCT": 1e-3, "FACTOR": 0, "STEPS": 20} if request.param == "two levels" else {"PRODUCT": 1e9}
    for name, value in {"LARGE": 0, "DENSE": 0, **costs}.items():
        monkeypatch.setattr(system, name, value)
    monkeypatch.setattr(system, "ConjugateGradients", lambda *a: made.append(ConjugateGradients(*a)) or made[-1])
    return made


def test_an_iteration_solves_on_graded_cells(iterations):
    spec = """
    space x, y in box(x = [-1, 1], y = [-1, 1]) - box(x = [0, 2], y = [-2, 0])
    field u, v
    lap(u) - u + v = -exp(x)*sin(y) + 3 + x*y
    lap(v) - v + u = exp(x)*sin(y) - 3 - x*y
    [u, v] = [exp(x)*sin(y), 3 + x*y] on boundary
    """
    solution = pdesym.solve(pdesym.parse(spec), tol=1e-6, method="elements")
    assert iterations
    assert not any(solver.successor for solver in iterations)
    assert solution.summary.status == "converged"
    assert np.allclose(solution({"x": [-0.3], "y": [0.4]})["u"], np.exp(-0.3) * np.sin(0.4), rtol=1e-6)


def test_an_iteration_does_not_hide_that_a_balanced_part_is_free_to_turn(iterations):
    spec = """
    shape hole = disk([1, 0.5], 0.2)
    space x, y in box(x = [0, 2], y = [0, 1]) - hole
    field u, v
    let stress = grad([u, v]) + transpose(grad([u, v]))
    div(stress) = 0
    [v, stress[0][0]] = 0 on x = 0
    [u, stress[1][1]] = 0 on y = 0
    dot(stress, normal) = normal on hole
    dot(stress, normal) = 0 on rest
    """
    summary = pdesym.solve(pdesym.parse(spec), tol=1e-3, method="elements").summary
    assert summary.status != "converged"
    assert "free" in "".join(summary.notes)


@pytest.mark.parametrize("shifts", [[3.2 + 4.8j, 4.8 + 1.6j], [5.0]], ids=str)
def test_shifted_systems_agree_with_dense_solves_until_the_budget_is_spent(shifts):
    stiffness, dense = random_matrix(3, 2, 60, "definite")
    mass = CellMatrices(stiffness.pattern, torch.eye(10, dtype=torch.float64).expand_as(stiffness.values))
    shifts, lumped = np.array(shifts), np.diag(mass.diagonal().numpy())
    right = shifts[:, None] * np.random.default_rng(0).normal(size=(len(shifts), len(dense)))
    real = single_precision(stiffness.plus(50, mass), tick)
    solve = ShiftedIteration(stiffness, mass, torch.tensor(shifts), real, 1e-10, 5, lambda: torch.neg, tick)
    expected = [dense_solution(mass, dense + z * lumped, row) for z, row in zip(shifts, right)]
    np.testing.assert_allclose(solve(torch.tensor(right)), expected, atol=1e-8)
    np.testing.assert_array_equal(solve(torch.tensor(right)), -right)


@pytest.mark.parametrize("wall", ["T = exact(T)", "T_n + T^4 = exact(T_n + T^4)"])
def test_steps_in_time_by_iteration_meet_the_tolerance(solve, monkeypatch, wall):
    calls, iterated = [], ShiftedIteration._iterated
    monkeypatch.setattr(system, "PRODUCT", 1e-9)
    monkeypatch.setattr(ShiftedIteration, "_iterated", lambda *given: calls.append(iterated(*given)) or calls[-1])
    text = "space x, y in disk([0, 0], 1); time t in [0, 1]; field T; manufacture q; lap(T) + q = T_t"
    text += f"; {wall} on boundary; T = exact(T) on t = 0; exact T = 2 + exp(x)*cos(y + 3*t)/3"
    summary = solve(text, tol=1e-4, method="elements").summary
    assert (summary.status, summary.exact_error < 1e-4) == ("converged", True)
    assert calls and all(found is not None for found in calls)
