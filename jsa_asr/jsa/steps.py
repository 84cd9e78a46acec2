"""Step sizes and iterate averaging for stochastic approximation."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

lazy import torch
lazy from torch import Tensor


def robbins_monro(step: int, delay: float = 100.0, power: float = 0.6) -> float:
    """The multiplier (1 + step/delay)^-power of any optimiser's learning rate, for steps counted from 0.

    With ½ < power ≤ 1 the steps sum to infinity and their squares do not, as convergence requires.
    """
    if not (0.5 < power <= 1 and delay > 0):
        raise ValueError(f"Robbins-Monro steps need 0.5 < power <= 1 and delay > 0, not {power} and {delay}")
    return (1 + step / delay) ** -power


class IterateAverage:
    """An average of the parameters over updates: their running mean (Polyak-Ruppert), or exponential with `decay`."""

    def __init__(self, parameters: Iterable[Tensor], decay: float | None = None) -> None:
        if decay is not None and not 0 <= decay < 1:
            raise ValueError(f"decay must lie in [0, 1), not {decay}")
        self._parameters = list(parameters)
        self._averages = [parameter.detach().clone() for parameter in self._parameters]
        self._decay = decay
        self._count = 0

    def update(self) -> None:
        """Take in the current parameters; call it after each step of the optimiser."""
        self._count += 1
        # The warm-up keeps the exponential average to about the last tenth of the updates so far.
        weight = 1 / self._count if self._decay is None else max(1 - self._decay, 10 / (self._count + 9))
        for average, parameter in zip(self._averages, self._parameters, strict=True):
            average.lerp_(parameter.detach(), weight)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Let the model use the averages inside the block, in which this object holds the raw parameters."""
        self.swap()
        try:
            yield
        finally:
            self.swap()

    def swap(self) -> None:
        """Exchange parameters and averages without a copy. Before the first update there is nothing to exchange."""
        if self._count:
            for average, parameter in zip(self._averages, self._parameters, strict=True):
                average.data, parameter.data = parameter.data, average.data

    def state_dict(self) -> dict[str, Tensor]:
        return {"count": torch.tensor(self._count)} | {str(i): average for i, average in enumerate(self._averages)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if len(state) != len(self._averages) + 1:
            raise ValueError(f"the saved average has {len(state) - 1} parameters, and this one {len(self._averages)}")
        self._count = int(state["count"])
        for i, average in enumerate(self._averages):
            average.copy_(state[str(i)])
