"""Maximum likelihood for any model with a discrete latent variable, on data that fits in memory."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

lazy import torch
lazy from torch import Tensor

from jsa_asr.jsa.kernels import HeadTail, Kernel, require_positive
from jsa_asr.jsa.objectives import elbo_loss, jsa_loss
from jsa_asr.jsa.posterior import Chain, State
from jsa_asr.jsa.sampling import visit
from jsa_asr.jsa.steps import IterateAverage, robbins_monro
from jsa_asr.jsa.tally import Tally


class LatentModel(Protocol):
    """A model together with its data: `Posterior`'s methods, with gradients, for examples named by their index."""

    def __len__(self) -> int: ...

    def parameters(self) -> Iterable[Tensor]: ...

    def log_target(self, examples: Sequence[int], states: Sequence[State]) -> Tensor: ...

    def log_proposal(self, examples: Sequence[int], states: Sequence[State]) -> Tensor: ...

    def draw(self, examples: Sequence[int], count: int, rngs: Sequence[random.Random]) -> list[list[State]]: ...

    def head(self, examples: Sequence[int]) -> list[list[State]]: ...


@dataclass(frozen=True)
class BatchPosterior:
    """Some of a model's examples as a `Posterior`."""

    model: LatentModel
    examples: Sequence[int]

    def log_target(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return self.model.log_target([self.examples[row] for row in rows], states)

    def log_proposal(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return self.model.log_proposal([self.examples[row] for row in rows], states)

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return self.model.draw(self.examples, count, rngs)

    def head(self) -> list[list[State]]:
        return self.model.head(self.examples)


@dataclass(frozen=True)
class FitOptions:
    method: Literal["jsa", "saem", "variational"] = "jsa"
    kernels: Sequence[Kernel] = (HeadTail(),)
    samples: int = 2  # states of each example in a gradient
    keep_chains: bool = True  # False restarts each chain at every visit
    epochs: int = 20
    batch_size: int = 32
    optimiser: Literal["adamw", "robbins_monro"] = "adamw"  # the latter is plain SGD with falling steps
    learning_rate: float = 0.01
    averaged_share: float = 0.0  # the result is the mean of the iterates over this last share of the epochs
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(samples=self.samples, epochs=self.epochs, batch_size=self.batch_size)
        if self.method not in ("jsa", "saem", "variational"):
            raise ValueError(f"method must be jsa, saem or variational, not {self.method!r}")
        if self.optimiser not in ("adamw", "robbins_monro"):
            raise ValueError(f"optimiser must be adamw or robbins_monro, not {self.optimiser!r}")
        if not 0 <= self.averaged_share <= 1:
            raise ValueError(f"averaged_share must lie in [0, 1], not {self.averaged_share}")


def fit(model: LatentModel, options: FitOptions, on_epoch: Callable[[int, Tally], None] | None = None) -> list[Chain]:
    """Train the model in place, and return each example's chain."""
    parameters = list(model.parameters())
    if options.optimiser == "adamw":
        optimiser: torch.optim.Optimizer = torch.optim.AdamW(parameters, options.learning_rate, weight_decay=0)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda _: 1.0)
    else:
        optimiser = torch.optim.SGD(parameters, options.learning_rate)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, robbins_monro)
    average = IterateAverage(parameters)
    chains = [Chain()] * len(model)

    for epoch in range(options.epochs):
        tally = Tally()
        order = random.Random(f"{options.seed} {epoch}").sample(range(len(model)), len(model))
        for first in range(0, len(order), options.batch_size):
            batch = order[first : first + options.batch_size]
            rngs = [random.Random(f"{options.seed} {epoch} {example}") for example in batch]
            with torch.no_grad():
                samples, counts = _sample(model, batch, chains, rngs, options)
            tally += counts
            if any(samples):
                optimiser.zero_grad()
                (_loss(model, batch, samples, options).sum() / len(batch)).backward()
                optimiser.step()
                schedule.step()
            if epoch >= options.epochs * (1 - options.averaged_share):
                average.update()
        if on_epoch:
            on_epoch(epoch, tally)
    average.swap()
    return chains


def _sample(
    model: LatentModel, batch: list[int], chains: list[Chain], rngs: list[random.Random], options: FitOptions
) -> tuple[list[list[State]], Tally]:
    """States for the gradient: draws from q, or posterior samples from the chains, which are rewritten."""
    if options.method == "variational":
        return model.draw(batch, options.samples, rngs), Tally()
    stored = [chains[example] if options.keep_chains else Chain() for example in batch]
    moved = visit(BatchPosterior(model, batch), stored, options.kernels, rngs, options.samples)
    for example, chain in zip(batch, moved.chains, strict=True):
        chains[example] = chain
    return moved.samples, moved.tally


def _loss(model: LatentModel, batch: list[int], samples: list[list[State]], options: FitOptions) -> Tensor:
    examples = [example for example, states in zip(batch, samples, strict=True) for _ in states]
    flat = [state for states in samples for state in states]
    log_target = model.log_target(examples, flat).view(-1, options.samples)
    if options.method == "saem":
        return jsa_loss(log_target)
    log_proposal = model.log_proposal(examples, flat).view(-1, options.samples)
    return (jsa_loss if options.method == "jsa" else elbo_loss)(log_target, log_proposal)
