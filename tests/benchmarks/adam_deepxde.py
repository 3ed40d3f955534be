"""Milliseconds per Adam step of the DDR protocol on wave2d in DeepXDE, in float32. Arguments: steps, threads."""

import json
import sys
import time
from types import SimpleNamespace

import torch
from measuring import versions
from problems import DDR_NETWORK, DDR_POINTS, UNTIMED_STEPS
from run_deepxde import Watch, build_data, dde


def step_ms(steps):
    dde.config.set_random_seed(0)
    data = build_data(SimpleNamespace(problem="wave2d", **DDR_POINTS))
    model, times = dde.Model(data, dde.nn.FNN([3, *DDR_NETWORK, 1], "tanh", "Glorot normal")), []
    model.compile("adam", lr=1e-3)
    watch = Watch(lambda: times.append(time.perf_counter()), 1)
    # DeepXDE also evaluates its test loss in the last step, so that step is left out.
    model.train(UNTIMED_STEPS + steps + 1, display_every=10**9, callbacks=[watch], verbose=0)
    return 1e3 * (times[-2] - times[UNTIMED_STEPS - 1]) / steps


if __name__ == "__main__":
    steps, threads = map(int, sys.argv[1:])
    torch.set_num_threads(threads)
    print(json.dumps({"ms": {"deepxde": step_ms(steps)}, "versions": versions("deepxde", "torch")}))
