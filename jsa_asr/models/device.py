"""Where, and in what precision, the models run."""

from dataclasses import dataclass
from typing import Self

import torch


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
