"""Which problems Radau steps take alone. This does not import torch."""

import sympy as sp

from pdesym.methods.stepping import require_steps
from pdesym.problem.discontinuities import discontinuities
from pdesym.problem.evolution import lacks
from pdesym.solver.plan import Plan
from pdesym.symbolic.nodes import NonlocalTerm


def require(plan: Plan) -> None:
    form, problem = require_steps(plan), plan.problem
    if problem.space or form.conditions or len(form.equations) != len(problem.fields) or not {*form.orders} <= {1, 2}:
        lacks(problem.equations[0].position, "one ordinary equation of first or second order for each field")
    for e in form.equations:
        is_switched = any(level.has(*(f.function for f in problem.fields)) for level in discontinuities(e.residual))
        if is_switched or e.residual.has(sp.DiracDelta, NonlocalTerm) or not e.place.is_plain:
            lacks(e.position, "ordinary equations without a delta, an integral, or a switch on a field")


def suits(plan: Plan) -> str:
    return "it is an initial value problem of ordinary equations"
