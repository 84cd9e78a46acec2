"""Where, and in what precision, the models run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Device:
    place: torch.device
    bfloat16: bool

    @classmethod
    def choose(cls, gpu: bool = True, mixed_precision: bool = True) -> Self:
        """The current GPU if there is one, else the CPU; in bfloat16 only where the hardware has it."""
        if gpu and torch.cuda.is_available():
            device, native = torch.device("cuda", torch.cuda.current_device()), torch.cuda.is_bf16_supported(False)
        else:
            device, native = torch.device("cpu"), bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return cls(device, mixed_precision and native)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.place.type, torch.bfloat16, enabled=self.bfloat16)


def working_type(device: torch.device) -> torch.dtype:
    """The type in which products are taken here and now."""
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32


def upload(values: np.ndarray | Tensor | Sequence[float], device: torch.device) -> Tensor:
    """From the host, without waiting for the work that a GPU has queued, as a plain `to` or a list index would."""
    return torch.as_tensor(values).to(device, non_blocking=True)
