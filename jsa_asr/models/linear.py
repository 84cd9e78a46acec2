"""A linear layer for inputs whose size changes with every batch."""

import torch
from torch import Tensor, nn


def rounded_up(size: int) -> int:
    """To one of four sizes in each octave."""
    step = max(16, 1 << max(size.bit_length() - 3, 0))
    return -(-size // step) * step


class Linear(nn.Linear):
    """In bfloat16 a CPU compiles a kernel for each new shape, at more cost than the product. This keeps them few."""

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or not torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        rows = x.flatten(0, -2).bfloat16()
        padded = torch.cat([rows, rows.new_zeros(rounded_up(len(rows)) - len(rows), rows.shape[1])])
        return super().forward(padded).split([len(rows), len(padded) - len(rows)])[0].unflatten(0, x.shape[:-1])
