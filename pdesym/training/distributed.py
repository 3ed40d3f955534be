"""The processes that share one solve: this one alone, unless the solve is given a `torch.distributed` group."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")
_GROUP: ContextVar["dist.ProcessGroup | None"] = ContextVar("group", default=None)


@contextmanager
def joined(group: "dist.ProcessGroup | None") -> Iterator[None]:
    token = _GROUP.set(group)
    try:
        yield
    finally:
        _GROUP.reset(token)


def size() -> int:
    return 1 if _GROUP.get() is None else dist.get_world_size(_GROUP.get())


def rank() -> int:
    return dist.get_rank(_GROUP.get()) if size() > 1 else 0


def total(tensor: Tensor) -> Tensor:
    """The sum over all processes, in place."""
    if size() > 1:
        dist.all_reduce(tensor, group=_GROUP.get())
    return tensor


def gather(value: T) -> list[T]:
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    dist.all_gather_object(values, value, _GROUP.get())
    return values
