"""What the loop descends: -log q(h|x) - log p(x|h), whether h is a transcript or a chain's sample."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from jsa_asr.experts.batch import Batch
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.jsa import State, jsa_loss
from jsa_asr.training.learner import Objective


@dataclass(frozen=True)
class Examples:
    batch: Batch
    states: list[State]  # one an utterance
    rngs: list[random.Random]


def examples(batch: Batch, latents: Sequence[State | None], key: str, parts: int) -> list[Examples]:
    """The utterances that have a latent, in up to `parts` parts."""
    pairs = [(row, state) for row, state in enumerate(latents) if state is not None]
    work = []
    for part in filter(None, (pairs[first::parts] for first in range(parts))):
        chosen = batch.select([row for row, _ in part])
        work.append(
            Examples(chosen, [state for _, state in part], [random.Random(f"{key} {id} 0") for id in chosen.ids])
        )
    return work


class SpeechObjective(Objective):
    def __init__(self, parts: nn.ModuleDict, regularisation: float) -> None:
        super().__init__(parts)
        self.regularisation = regularisation

    def losses(self, work: Examples) -> Tensor:
        noise, parts = Noise(work.rngs, self.regularisation), list[Any](self.parts.values())
        log_likelihoods = [part.log_likelihood(work.batch, work.states, noise) for part in parts]
        return torch.stack([jsa_loss(values[:, None]).sum() for values in log_likelihoods])
