"""What the loop descends: -log q(h|x) - log p(x|h), whether h is a transcript or a chain's sample."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from jsa_asr.jsa import State, jsa_loss
from jsa_asr.models.batch import Batch, upload
from jsa_asr.models.bundle import Models
from jsa_asr.models.noise import Noise
from jsa_asr.training.learner import Objective


@dataclass(frozen=True)
class Examples:
    batch: Batch
    states: list[State]  # one an utterance
    rngs: list[random.Random]
    weight: float


def examples(batch: Batch, samples: Sequence[Sequence[State]], key: str, parts: int) -> list[Examples]:
    """Pair utterances with their samples, in up to `parts` parts. An utterance's samples share its weight."""
    pairs = [(row, number, state) for row, own in enumerate(samples) for number, state in enumerate(own)]
    work = []
    for part in filter(None, (pairs[first::parts] for first in range(parts))):
        rows = [row for row, _, _ in part]
        inputs = [batch.inputs[row] for row in rows] if batch.inputs else []
        ids = [batch.ids[row] for row in rows]
        features = batch.features[upload(rows, batch.features.device)]
        chosen = replace(batch, ids=ids, features=features, frames=batch.frames[rows], inputs=inputs)
        rngs = [random.Random(f"{key} {batch.ids[row]} {number}") for row, number, _ in part]
        work.append(Examples(chosen, [state for _, _, state in part], rngs, 1 / max(map(len, samples))))
    return work


class SpeechObjective(Objective):
    def __init__(self, models: Models, learn: Sequence[str], regularisation: float) -> None:
        super().__init__(models.parts(*learn))
        self.regularisation = regularisation
        self.spell, self.encode, self.proposal_loss = (
            models.proposal.spell,
            models.proposal.encode,
            models.proposal.loss,
        )

    def losses(self, work: Examples) -> Tensor:
        log_likelihoods = []
        for name, part in self.parts.items():
            if name == "proposal":  # on augmented input
                noise = Noise(work.rngs, self.regularisation)
                log_likelihoods.append(-self.proposal_loss(self.encode(work.batch, noise), work.states, noise))
            else:
                texts = [self.spell(state) or () for state in work.states]
                log_likelihoods.append(part(work.batch, range(len(texts)), texts))
        return torch.stack([jsa_loss(values[:, None]).sum() for values in log_likelihoods]) * work.weight
