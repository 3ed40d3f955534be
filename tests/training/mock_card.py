"""A stand-in for a CUDA card. Its tensors are marked ones on the host, and each call that a card refuses is noted."""

import traceback
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import pdesym

CARD = torch.device("cuda", 0)
PACKAGE = str(Path(pdesym.__file__).parent)
PROPERTIES = {Tensor.device.__get__: CARD, Tensor.is_cpu.__get__: False}
ACROSS_DEVICES = {"copy_", "new_tensor", "expand_as", "view_as", "reshape_as", "broadcast_tensors", "grad", "backward"}


def is_on_card(value):
    with suppress(NotImplementedError):
        return isinstance(value, Tensor) and hasattr(storage(value), "is_on_card")


def storage(tensor):
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return (tensor if tensor.layout == torch.strided else tensor.values()).untyped_storage()


def placed(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            storage(tensor).is_on_card = True
    return result


class MockCard(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.refused = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if function in PROPERTIES:
            return PROPERTIES[function] if is_on_card(args[0]) else function(*args)
        if name == "to":
            return self._moved(args[0], *args[1:], **kwargs)
        if name == "cpu":
            return self._moved(args[0], "cpu")
        if (device := kwargs.pop("device", None)) is not None:
            return self._moved(function(*args, **kwargs), device)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        on_host = [tensor for tensor in tensors if not is_on_card(tensor)]
        if len(on_host) == len(tensors):
            return function(*args, **kwargs)
        if name in ("__getitem__", "__setitem__") and is_on_card(args[0]):
            is_copy = not any(hasattr(index, "shape") for index in tree_leaves(args[1]))
            on_host = [tensor for tensor in on_host if name == "__setitem__" and tensor is args[2] and not is_copy]
        if name in ("numpy", "__array__") or (name not in ACROSS_DEVICES and any(t.dim() for t in on_host)):
            frames = [frame for frame in traceback.extract_stack() if frame.filename.startswith(PACKAGE)]
            self.refused |= {f"{frame.filename}:{frame.lineno}: {name}" for frame in frames[-1:]}
        result = function(*args, **kwargs)
        if name in ("new_tensor", "copy_"):
            return placed(result) if is_on_card(args[0]) else result
        return placed(result)

    def _moved(self, tensor, *targets, **options):
        targets = [*targets, *(options.pop(key) for key in ("device", "dtype") if key in options)]
        to_card, dtype = is_on_card(tensor), tensor.dtype
        for target in targets:
            if isinstance(target, Tensor):
                to_card, dtype = is_on_card(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                to_card = torch.device(target).type == "cuda"
        result = tensor.to(dtype, copy=to_card != is_on_card(tensor) or options.get("copy", False))
        return placed(result) if to_card else result
