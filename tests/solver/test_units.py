"""Restating a problem in other units, or about another origin, gives the same relative error."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pdesym

FRONT = """
let L = {0}
let T = {1}
let U = {2}
let a = {3}*L
let b = {4}*T
space x in [a, a + L]
time t in [b, b + T]
field u
let front = U*(1 - tanh(4*((x - a)/L - (t - b)/T)))
{5}*(T*u_t + L/U*u*u_x) = {5}*L^2/8*u_xx
u = front on boundary
u = front on t = b
exact u = front
"""
COUPLED = """
let L = {0}
let W = {1}
let M = {2}
let a = {3}*L
space x in [a, a + L]
field w, m
let s = (x - a)/L
let bend = W*(1/(1.2 + s) + {4}/1000)
{5}*L^2*w''/W = {5}*m/M
L^2*m''/M = 24/(1.2 + s)^5
w = bend on boundary
m = 2*M/(1.2 + s)^3 on boundary
exact w = bend
exact m = 2*M/(1.2 + s)^3
"""
factor = st.integers(-9, 9).map(lambda power: f"1.7e{power}")
origin = st.sampled_from([0, -3, 100])


@cache
def summary(text, *units):
    return pdesym.solve(pdesym.parse(text.format(*units)), tol=1e-5).summary


@pytest.mark.parametrize("text", [FRONT, COUPLED], ids=["front", "coupled"])
@settings(max_examples=6, derandomize=True, deadline=None)
@given(units=st.tuples(factor, factor, factor, origin, origin, factor))
def test_units_do_not_matter(text, units):
    plain, restated = summary(text, 1, 1, 1, 0, 0, 1), summary(text, *units)
    assert restated.status == "converged"
    assert restated.network == plain.network
    assert restated.exact_error == pytest.approx(plain.exact_error, rel=0.3)
