"""Where a solve runs, and how much memory it may plan for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from pdesym.errors import PdesymError
from pdesym.solver.settings import Settings

FAST_DOUBLES = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}
"""The compute capabilities whose float64 runs at half the float32 rate. On the others it runs at 1/32 or less."""
USUAL_MEMORY = 16e9
"""Assumed where the system does not tell."""


def choose_device(settings: Settings, is_heavy: bool) -> torch.device:
    """`auto` takes a card only for heavy work: small fits and steps in time do not repay launching kernels."""
    if settings.device == "auto":
        fast = is_heavy and torch.cuda.is_available() and torch.cuda.get_device_capability() in FAST_DOUBLES
        return torch.device("cuda" if fast else "cpu")
    device = torch.device(settings.device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        found = f"torch finds {torch.cuda.device_count()} CUDA cards"
        raise PdesymError(f"cannot use the device {settings.device}: {found}; use --device cpu")
    return device


def memory_for(settings: Settings, device: torch.device) -> float:
    """In bytes: what the settings say, or else most of a card's free memory, or a third of what the process may use."""
    if settings.memory:
        return 1e9 * settings.memory
    if device.type == "cuda":
        return 0.7 * torch.cuda.mem_get_info(device)[0]
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else USUAL_MEMORY
    return min([whole, *group_limits(Path("/"))]) / 3


def group_limits(root: Path) -> Iterator[int]:
    """Those of the control groups, of either version, that a container or a batch system has put this process in."""
    with suppress(OSError):
        for _, controllers, group in (
            line.split(":", 2) for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines()
        ):
            if (name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)) is not None:
                for folder in (own := Path(group.lstrip("/")), *own.parents):
                    with suppress(OSError, ValueError):
                        yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_bytes())


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Small work runs on one thread: more gain nothing, and wait fifty times as long for each other on busy cores."""
    before = torch.get_num_threads()
    if count != before:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if count != before:
            torch.set_num_threads(before)
