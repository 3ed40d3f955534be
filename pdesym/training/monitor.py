"""The clock, the history, and the link to whoever is watching a solve."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from pdesym.models.network import Network
from pdesym.training import distributed

Record = dict[str, Any]
"""One entry of the history: `seconds`, `step`, `activity`, and what was measured (`loss`, `estimate`, ...)."""
Limit = Literal["time", "stop", "memory"]


class Stopped(Exception):
    """The time is up, or a stop was asked for. It unwinds the training; the best solution so far stands."""


@dataclass
class Monitor:
    max_time: float
    stop: threading.Event = field(default_factory=threading.Event)
    listener: Callable[[Record], None] = lambda record: None
    began: float = field(default_factory=time.monotonic)
    history: list[Record] = field(default_factory=list)
    steps: int = 0
    activity: str = ""
    spent: float = 0.0
    """By the runs that this one continues."""
    limit: Limit | None = None
    """What has cut the solve short."""
    every: int = 0
    """Steps between two records of the losses. At 0 each optimiser has its own."""
    measure: Callable[[Network], Record] | None = None
    """Adds to each such record."""

    def continue_from(self, history: list[Record], spent: float) -> None:
        self.history, self.spent, self.steps = list(history), spent, history[-1]["step"] if history else 0

    def seconds(self) -> float:
        return round(self.spent + time.monotonic() - self.began, 4)

    def tick(self) -> None:
        if any(distributed.gather(self.stop.is_set() or time.monotonic() - self.began > self.max_time)):
            self.limit = "stop" if self.stop.is_set() else "time"
            raise Stopped

    def record(self, **values: Any) -> None:
        entry = {"seconds": self.seconds(), "step": self.steps, "activity": self.activity, **values}
        self.history.append(entry)
        self.listener(entry)
