"""Time an Adam step of the DDR protocol on wave2d: DeepXDE, pdesym with fixed weights, and pdesym with `ddr`."""

import argparse
import sys
from statistics import median

from launching import hardware, launch
from tables import figure, markdown, setup

CONTENDERS = {"deepxde": "DeepXDE", "fixed": "pdesym, fixed weights", "ddr": "pdesym, ddr"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", required=True, help="a Python with requirements.txt installed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200, help="timed steps of each contender in a round")
    parser.add_argument("--threads", type=int, default=2, help="of torch, for all contenders")
    args = parser.parse_args()

    times, versions = {name: [] for name in CONTENDERS}, {}
    for turn in range(args.rounds):
        weightings = ["ddr", "fixed"] if turn % 2 else ["fixed", "ddr"]
        for result in (
            launch(args.peers, "adam_deepxde.py", args.steps, args.threads),
            launch(sys.executable, "adam_pdesym.py", args.steps, args.threads, *weightings),
        ):
            versions |= dict.fromkeys(result["versions"].items())
            for name, ms in result["ms"].items():
                times[name].append(ms)

    ms = {name: median(each) for name, each in times.items()}
    rows = [
        [label, figure(ms[name]), ", ".join(map(figure, times[name])), figure(ms["deepxde"] / ms[name])]
        for name, label in CONTENDERS.items()
    ]
    added = ms["ddr"] / ms["fixed"] - 1
    print(setup(f"{hardware()}, {args.threads} threads", versions), end="\n\n")
    print(markdown(["contender", "median ms a step", "each round", "times faster"], rows), end="\n\n")
    print(f"DDR adds {added:.1%}.")


if __name__ == "__main__":
    main()
