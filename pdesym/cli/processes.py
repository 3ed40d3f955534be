"""A solve as a process: the signals that stop it, and the other ranks that torchrun starts beside it."""

import atexit
import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from pdesym.errors import PdesymError

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

PATIENCE = timedelta(minutes=10)
"""A rank that is silent for this long is taken as lost."""


_USUAL_THRESHOLDS = gc.get_threshold()


def begin_start_up() -> None:
    """Imports make a million objects and no garbage. Collecting meanwhile, and again on exit, takes a second in all."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def end_start_up() -> None:
    if gc.get_threshold() != _USUAL_THRESHOLDS:
        gc.freeze()
        gc.set_threshold(*_USUAL_THRESHOLDS)


def _in_team() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1"


def is_first() -> bool:
    """Whether this process is the one that prints and writes."""
    return not _in_team() or os.environ.get("RANK", "0") == "0"


@contextmanager
def exit_without_teardown() -> Iterator[None]:
    """A rank ends with the block's status once its exit handlers have run, and leaves the interpreter standing.

    torch keeps a destroyed group alive, and with it gloo's threads. One that frees its last tensor while the
    interpreter is torn down aborts the process.
    """
    status = 1  # Python's own, for an exception that nothing catches.

    def leave() -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    if _in_team():
        atexit.register(leave)  # Handlers run in reverse, so those of the block come before this one.
    try:
        yield
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set the event. A second Ctrl-C ends the process at once."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        # torchrun passes on a Ctrl-C that the terminal may have sent already.
        if number == signal.SIGINT and not _in_team():
            signal.signal(signal.SIGINT, signal.default_int_handler)
        stop.set()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def joined_team(device: str) -> Iterator["ProcessGroup | None"]:
    """Under torchrun, be part of the process group for the length of the block."""
    if not _in_team():
        yield None
        return
    import torch
    import torch.distributed as dist

    on_cuda = device != "cpu" and torch.cuda.is_available() and "LOCAL_RANK" in os.environ
    try:
        if on_cuda:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        # With a card, `auto` may still choose the CPU, so each kind of tensor gets its backend.
        dist.init_process_group("cpu:gloo,cuda:nccl" if on_cuda else "gloo", timeout=PATIENCE)
    except (ValueError, RuntimeError) as error:
        fix = "start with torchrun, or unset WORLD_SIZE to solve in one process"
        raise PdesymError(f"WORLD_SIZE is set, but the processes cannot join: {_first_line(error)}; {fix}") from None
    try:
        yield dist.group.WORLD
    except RuntimeError as error:
        # gloo reports a closed connection as a plain RuntimeError.
        if not isinstance(error, dist.DistError) and not re.search("gloo|nccl", str(error), re.IGNORECASE):
            raise
        fix = "the last checkpoint is intact, so add --resume to continue"
        raise PdesymError(f"rank {dist.get_rank()} lost another process of the job; {fix}") from None
    finally:
        dist.destroy_process_group()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
