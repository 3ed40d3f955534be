"""pdesym with `network = mlp` and the target as its tolerance, in one solve. The clock starts before the parser.

It stops while the true error of a checkpoint is measured. `whole_s` runs to the end of the solve, error estimate
included, and counts only if that converged to the target.
"""

from measuring import Clock, arguments, report
from problems import PROBLEMS
from run_pdesym import VERSIONS, error_of, spec_of

from pdesym import parse, solve


def main():
    args, history = arguments(), []
    spec, target, clock = spec_of(args.problem), PROBLEMS[args.problem].target, Clock()

    def measure(solution):
        with clock.paused() as seconds:
            history.append((seconds, error_of(args.problem, solution)))

    settings = {"network": "mlp", "tol": target, "seed": args.seed, "max_time": args.seconds}
    solution = solve(parse(spec), checkpoint=measure, checkpoint_every=0, **settings)
    measure(solution)
    (seconds, error), summary = history[-1], solution.summary
    whole_s = seconds if summary.status == "converged" and error <= target else None
    report(args, history, clock.started, VERSIONS, whole_s=whole_s, error=error, network=summary.network)


if __name__ == "__main__":
    main()
