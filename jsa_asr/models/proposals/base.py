"""What every proposal offers."""

import copy
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, Self, TypeVar

import numpy as np
from torch import Tensor, nn

from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch
from jsa_asr.models.noise import Noise
from jsa_asr.models.proposals.ctc import CtcOutput
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.guide import Guide
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram

Encoded = TypeVar("Encoded")


class Proposal(nn.Module, ABC, Generic[Encoded]):
    """A recogniser q(h|x). `encode` works on the audio once; all else shares its result among candidates.

    Latents are sequences of the proposal's tokens. Unless a subclass says otherwise, those are the tokens of
    `tokenizer`, which the prior and the channel score. Only parameters that require a gradient are trained and saved.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.separator = tokenizer.separator  # the latent token between words, if there is one
        self.fingerprint = tokenizer.fingerprint  # of the latent tokens' meaning

    def tokens(self, text: str) -> State:
        """The latent that stands for a normalised transcript."""
        return self.tokenizer.encode(text)

    def text(self, state: State) -> str:
        """A latent's normalised transcript."""
        return self.tokenizer.decode(state)

    def spell(self, state: State) -> State | None:
        """What the prior and the channel score for a latent, or None if its weight is zero."""
        return state if self.tokenizer.is_canonical(state) else None

    def prepare(self, waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What to cache of each waveform as `Batch.inputs`. Nothing, for a proposal that reads the features."""
        return []

    def frozen_copy(self) -> Self:
        """This proposal as it is now. Weights that never learn are shared with it."""
        shared = {id(parameter): parameter for parameter in self.parameters() if not parameter.requires_grad}
        return copy.deepcopy(self, shared).requires_grad_(False)

    def export_pretrained(self, folder: Path) -> bool:
        """Write a standard Hugging Face folder, and say so, if this proposal came from one."""
        return False

    @abstractmethod
    def fits(self, state: State, frames: int) -> bool:
        """Whether an utterance of this length can be trained on this latent."""

    @abstractmethod
    def encode(self, batch: Batch, noise: Noise | None = None) -> Encoded:
        """With `noise`, for training: augmented and with dropout."""

    @abstractmethod
    def loss(self, encoded: Encoded, states: Sequence[State], noise: Noise) -> Tensor:
        """[utterances]: -log q of each utterance's latent, summed over tokens; inf if it cannot be aligned."""

    @abstractmethod
    def draw(self, encoded: Encoded, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        """`count` independent draws for each utterance, from exactly the density that `score` gives."""

    @abstractmethod
    def score(self, encoded: Encoded, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        """[candidates]: log q(states[i] | utterance rows[i])."""

    @abstractmethod
    def greedy(self, encoded: Encoded) -> list[State]: ...

    @abstractmethod
    def search(
        self, encoded: Encoded, ngram: Ngram, weights: SearchWeights, beam: int, nbest: int, guide: Guide | None = None
    ) -> list[list[Hypothesis]]:
        """Each utterance's n-best list, best first. A CTC search keeps to the frames as it is, and ignores `guide`."""

    def frame_posteriors(self, encoded: Encoded) -> CtcOutput | None:
        """If the search reads CTC frames that match the features' one to one: those. It can then go piece by piece."""
        return None

    def rescore(self, encoded: Encoded, rows: Sequence[int], states: Sequence[State]) -> Tensor | None:
        """Scores from a second head that the search did not use, if there is one."""
        return None
