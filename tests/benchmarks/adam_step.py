"""Time an Adam step of the DDR protocol on wave2d: DeepXDE, pdesym with fixed weights, and pdesym with `ddr`."""

import argparse
import sys
from statistics import median

from launching import hardware, launch
from tables import Span, figure, markdown, setup

CONTENDERS = {"deepxde": "DeepXDE", "fixed": "pdesym, fixed weights", "ddr": "pdesym, ddr"}
SPEED_UP = 3
DDR_ADDS = 0.15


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
    rows = []
    for name, label in CONTENDERS.items():
        ratio = ms["deepxde"] / ms[name]
        verdict = "" if name == "deepxde" else Span(ratio, ratio).against(SPEED_UP)
        rows.append([label, figure(ms[name]), ", ".join(map(figure, times[name])), verdict])
    added = ms["ddr"] / ms["fixed"] - 1
    print(setup(f"{hardware()}, {args.threads} threads", versions), end="\n\n")
    print(markdown(["contender", "median ms a step", "each round", "speed-up"], rows), end="\n\n")
    print(f"DDR adds {added:.1%} (at most {DDR_ADDS:.0%}: {'met' if added <= DDR_ADDS else 'missed'}).")


if __name__ == "__main__":
    main()
