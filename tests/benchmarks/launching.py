"""Running a solver's script in a fresh process, and describing the machine."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from tables import setup

HERE = Path(__file__).parent


def launch(python, script, *arguments, timeout=None):
    """The script's last line, with the epoch time of its launch. Limits on threads are not passed on to it."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment |= {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    command, launched = [python, HERE / script, *map(str, arguments)], time.time()
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=timeout)
    if done.returncode:
        raise subprocess.SubprocessError(f"{script} ended with status {done.returncode}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1]) | {"launched": launched}


def hardware():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processor = named[1] if named else platform.machine()
    return f"{processor}, {cores} cores, {platform.system()}, Python {platform.python_version()}"


def print_tables(description, peer, *makers):
    """Each maker gets a function that runs a solver's script, and gives a table."""
    tables, parser = {maker.__name__: maker for maker in makers}, argparse.ArgumentParser(description=description)
    parser.add_argument("--peers", metavar="PYTHON", required=True, help=f"a Python with {peer} installed")
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    args, versions = parser.parse_args(), {}

    def run(who, *arguments):
        result = launch(args.peers if who == peer.lower() else sys.executable, f"run_{who}.py", *arguments)
        versions.update(result["versions"])
        return result

    for name in args.only:
        print(tables[name](run), end="\n\n", flush=True)
    print(setup(hardware(), versions.items()))
