"""Products of a tall matrix [..., unit] with a small one.

In float32 on the CPU they run as 1 x 1 convolutions, for which torch has kernels twice as fast. A dilation changes
nothing in such a convolution, but makes torch choose those kernels even on one thread.
"""

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

LEAST_ROWS, LEAST_UNITS = 2000, 8


def _suits(tall: Tensor, other: int) -> bool:
    wide = min(tall.shape[-1], other) >= LEAST_UNITS and tall.numel() >= LEAST_ROWS * tall.shape[-1]
    return wide and tall.dtype == torch.float32 and tall.is_cpu


def _image(tall: Tensor) -> Tensor:
    return tall.view(1, -1, 1, tall.shape[-1]).permute(0, 3, 1, 2)


def times(tall: Tensor, small: Tensor) -> Tensor:
    """tall @ small"""
    if not _suits(tall, small.shape[1]):
        return tall @ small
    image = torch.nn.functional.conv2d(_image(tall), small.T[:, :, None, None], dilation=2)
    return image.permute(0, 2, 3, 1).reshape(*tall.shape[:-1], -1)


def summed_outer(left: Tensor, right: Tensor) -> Tensor:
    """left.T @ right, over all leading axes."""
    if not _suits(left, right.shape[-1]):
        return left.flatten(0, -2).T @ right.flatten(0, -2)
    shape = right.shape[-1], left.shape[-1], 1, 1
    kernel: Tensor = conv2d_weight(_image(left), shape, _image(right), dilation=2)
    return kernel[:, :, 0, 0].T
