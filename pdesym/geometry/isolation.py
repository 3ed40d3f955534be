"""Running native code whose crash or hang must not end this process."""

import faulthandler
import os
import pickle
import select
import signal
import warnings
from collections.abc import Callable
from typing import TypeVar

from pdesym.errors import PdesymError

T = TypeVar("T")


def isolated(work: Callable[[], T], seconds: float) -> T:
    """The result of `work`, from a silent forked child where there is fork. Any failure is a `PdesymError`."""
    if not hasattr(os, "fork"):
        return _unwrapped(_attempt(work))
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The child needs no other thread.
        child = os.fork()
    if not child:
        try:
            faulthandler.disable()
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(int(2 * seconds) + 1)  # It ends even if its parent is killed.
            os.close(reader)
            with open(writer, "wb") as pipe:
                pickle.dump(_attempt(work), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    try:
        with open(reader, "rb") as source:
            if not select.select([source], [], [], max(seconds, 0))[0]:
                raise PdesymError(f"the mesher did not finish in {seconds:.0f} s")
            outcome: T | PdesymError = pickle.load(source)
    except (EOFError, pickle.UnpicklingError):
        raise PdesymError("the mesher crashed") from None
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    return _unwrapped(outcome)


def _attempt(work: Callable[[], T]) -> T | PdesymError:
    try:
        return work()
    except PdesymError as error:
        return error
    except Exception as error:  # The kernel's own errors have no common type.
        return PdesymError(f"the mesher failed: {error}")


def _unwrapped(outcome: T | PdesymError) -> T:
    if isinstance(outcome, PdesymError):
        raise outcome
    return outcome
