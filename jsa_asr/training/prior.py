"""Training the prior's transformer on text. It stays frozen afterwards: trained on a tempered target it collapses."""

import random
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from jsa_asr import ranks
from jsa_asr.console import progress
from jsa_asr.constants import BOUNDARY
from jsa_asr.device import Device
from jsa_asr.experts.batch import pad_tokens
from jsa_asr.experts.prior import Prior
from jsa_asr.jsa import State
from jsa_asr.training.config import PriorTraining
from jsa_asr.training.learner import Learner, Objective

_LONGEST = 400  # tokens; the rest of a longer sentence is left to the n-gram


class _TextObjective(Objective):
    def losses(self, work: Sequence[State]) -> Tensor:
        return -self.parts["prior"](*pad_tokens(work)).sum()[None]


def train_prior(prior: Prior, text: np.ndarray, config: PriorTraining, seed: int, device: Device) -> None:
    """`text` is sentences' tokens, each ended by the boundary."""
    ends = np.flatnonzero(text == BOUNDARY)
    starts = np.concatenate([[0], ends[:-1] + 1])
    steps = max(1, min(config.steps, config.epochs * len(text) // config.batch_tokens))
    objective = _TextObjective(nn.ModuleDict({"prior": prior.transformer}))
    learner = Learner(objective, {"prior": config.learning_rate}, config, device)
    rng = random.Random(seed)
    for step in progress(range(steps), "prior"):
        sentences, tokens = [], 0
        while tokens < config.batch_tokens:
            chosen = rng.randrange(len(ends))
            sentences.append(tuple(text[starts[chosen] : ends[chosen]][:_LONGEST].tolist()))
            tokens += len(sentences[-1]) + 1
        mine = ranks.share(sentences)
        learner.backward([mine] if mine else [], tokens)
        learner.update(step, (step + 1) / steps)
    learner.average.swap()
