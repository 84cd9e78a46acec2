"""A linear layer for inputs whose size changes with every batch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def rounded_up(size: int) -> int:
    """To one of four sizes in each octave."""
    step = max(16, 1 << max(size.bit_length() - 3, 0))
    return -(-size // step) * step


def in_few_shapes(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """In bfloat16 a CPU compiles a kernel for each new shape, at more cost than the product. This keeps them few."""
    if not x.is_cpu or not torch.is_autocast_enabled("cpu"):
        return product(x)
    rows = x.flatten(0, -2).bfloat16()
    padded = torch.cat([rows, rows.new_zeros(rounded_up(len(rows)) - len(rows), rows.shape[1])])
    return product(padded).split([len(rows), len(padded) - len(rows)])[0].unflatten(0, x.shape[:-1])


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return in_few_shapes(super().forward, x)
