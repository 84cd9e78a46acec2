"""Gradient steps: the optimiser, its step sizes, iterate averaging, and the sum of gradients over ranks."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from jsa_asr import ranks
from jsa_asr.device import Device
from jsa_asr.experts.parameters import learned, prefixed, section
from jsa_asr.jsa import IterateAverage, robbins_monro
from jsa_asr.training.config import StepConfig

_MAX_GRADIENT_NORM = 5.0
_FINAL_STEP_SIZE = 0.05  # of the peak


class Objective(nn.Module):
    """A loss over named models. A subclass's `losses` gives one sum for each of them, in order."""

    def __init__(self, parts: nn.ModuleDict) -> None:
        super().__init__()
        self.parts = parts

    def losses(self, work: Any) -> Tensor:
        raise NotImplementedError

    def forward(self, work: Any | None) -> Tensor:
        if work is None:  # a rank with no share of this batch still has to join in the sum of gradients
            return torch.stack([0 * next(iter(learned(part).values())).sum() for part in self.parts.values()])
        return self.losses(work)


class Learner:
    def __init__(self, objective: Objective, rates: Mapping[str, float], config: StepConfig, device: Device) -> None:
        self.objective, self.config, self.device = objective, config, device
        self._parameters = {name: list(learned(part).values()) for name, part in objective.parts.items()}
        groups = [
            {"params": chosen, "peak": rates[name], "weight_decay": config.weight_decay if matrices else 0.0}
            for name, parameters in self._parameters.items()
            for matrices in (True, False)
            if (chosen := [parameter for parameter in parameters if (parameter.ndim > 1) == matrices])
        ]
        self.optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        self.average = IterateAverage(learned(objective).values(), config.averaging)
        self._parallel = DistributedDataParallel(objective, find_unused_parameters=True) if ranks.count() > 1 else None

    def backward(self, work: Sequence[Any], count: int) -> dict[str, float]:
        """Set the gradient of the losses of all ranks' `work` over the global `count`. Returns this rank's sums."""
        self.optimiser.zero_grad()
        shares, sums = list(work) or [None], []
        for number, share in enumerate(shares, 1):
            with self._parallel.no_sync() if self._parallel and number < len(shares) else nullcontext():
                with self.device.autocast():
                    losses = (self._parallel or self.objective)(share)
                # DistributedDataParallel averages over ranks.
                (losses.sum() * (ranks.count() / max(count, 1))).backward()
            sums.append(losses.detach())
        return dict(zip(self.objective.parts, torch.stack(sums).sum(0).tolist(), strict=True))

    def update(self, step: int, progress: float) -> None:
        """Take step number `step`, which ends the share `progress` of the run."""
        if self.config.step_sizes == "robbins_monro":
            size = robbins_monro(step)
        else:
            size = _FINAL_STEP_SIZE + (1 - _FINAL_STEP_SIZE) * (1 + math.cos(math.pi * min(progress, 1))) / 2
        if progress < self.config.warm_up:
            size *= progress / self.config.warm_up
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * size
        for parameters in self._parameters.values():
            nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM, foreach=True)
        self.optimiser.step()
        self.average.update()

    def state_dict(self) -> dict[str, Tensor]:
        tensors = prefixed("average", self.average.state_dict())
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser.{index}", state)
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self.average.load_state_dict(section("average", tensors))
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in section("optimiser", tensors).items():
            index, key = name.split(".")
            state.setdefault(int(index), {})[key] = tensor.clone()
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})
