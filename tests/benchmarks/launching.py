"""Running a solver's script in a fresh process, and describing the machine."""

import json
import os
import platform
import re
import subprocess
import time
from pathlib import Path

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
