"""What the solvers' scripts share: their arguments, the clock, and the line that they print."""

import argparse
import json
import math
import time
from contextlib import contextmanager
from importlib.metadata import version

import numpy as np
from problems import PROBLEMS

CHECK_EVERY = 0.5
"""Seconds of training between two looks at whether a JAX peer has reached its target."""


def arguments(**settings):
    """`settings` maps a problem to the solver's settings for it, which join the arguments."""
    parser = argparse.ArgumentParser()
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("--seconds", type=float, default=30.0, help="the budget")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    vars(args).update(settings.get(args.problem, {}))
    return args


def versions(*libraries):
    return {name: version(name) for name in libraries}


def report(args, history, started, libraries, compile_s=0.0, **extra):
    """`history` holds (seconds, true error) pairs, on a clock that began at the epoch time `started`."""
    history = [(seconds, error) for seconds, error in history if seconds <= args.seconds and math.isfinite(error)]
    levels = PROBLEMS[args.problem].levels
    best_s, best_error = min(history, key=lambda entry: entry[1], default=(None, None))
    result = {
        "time_to": {level: min((s for s, e in history if e <= float(level)), default=None) for level in levels},
        "best_error": best_error,
        "best_s": best_s,
        "compile_s": compile_s,
        "started": started,
        "versions": libraries,
    }
    print(json.dumps(result | extra))


class Clock:
    def __init__(self):
        self.started, self.origin = time.time(), time.perf_counter()

    def seconds(self):
        return time.perf_counter() - self.origin

    @contextmanager
    def paused(self):
        seconds = self.seconds()
        yield seconds
        self.origin = time.perf_counter() - seconds


class Snapshots:
    """Timed copies of a JAX peer's flat parameters, handed over from inside its compiled loop.

    JAX may deadlock if a callback calls JAX, so NumPy evaluates the network there, only to decide when to stop.
    The errors reported are those of the peer's own network, after training.
    """

    def __init__(self, args, inputs):
        """`inputs` are the problem's points as the first layer sees them."""
        self.args, self.problem, self.inputs = args, PROBLEMS[args.problem], inputs
        self.clock, self.kept, self.checked = None, [], 0.0

    def keep(self, flat):
        """Whether to stop. Unless the clock was set before, it starts here, after the first step."""
        self.clock = self.clock or Clock()
        with self.clock.paused() as seconds:
            self.kept.append((seconds, np.array(flat)))
            reached = False
            if seconds >= self.checked + CHECK_EVERY:
                self.checked = seconds
                reached = self.problem.error(self.forward(self.kept[-1][1])) < 0.99 * self.problem.target
        return np.bool_(reached or seconds >= self.args.seconds)

    def forward(self, flat):
        values = self.inputs
        for n_out in (*self.args.hidden, 1):
            n_in = values.shape[1]
            weights, bias, flat = np.split(flat, [n_in * n_out, (n_in + 1) * n_out])
            summed = values @ weights.reshape(n_out, n_in).T + bias
            values = getattr(np, self.args.activation)(summed)
        return summed.ravel()

    def history(self, predict):
        first = self.kept[0][1]
        np.testing.assert_allclose(self.forward(first), np.ravel(predict(first)), atol=1e-7)
        return [(seconds, self.problem.error(predict(flat))) for seconds, flat in self.kept]
