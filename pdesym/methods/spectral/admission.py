from pdesym.problem.evolution import lacks
from pdesym.solver.plan import Plan


def require(plan: Plan) -> None:
    lacks(plan.problem.equations[0].position, "a method")
