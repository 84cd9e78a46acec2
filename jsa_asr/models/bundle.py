"""The proposal, the prior and the channel together."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch, upload
from jsa_asr.models.channel import Channel
from jsa_asr.models.config import ModelConfig
from jsa_asr.models.hub_prior import HubPrior
from jsa_asr.models.prior import Prior
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.models.proposals.hybrid import HybridProposal
from jsa_asr.models.proposals.wav2vec2 import Wav2Vec2Proposal
from jsa_asr.models.proposals.whisper import WhisperProposal
from jsa_asr.models.weights import read_tensors, restore, section, write_tensors
from jsa_asr.search.guide import Guide
from jsa_asr.search.ngram import Ngram


def build_proposal(config: ModelConfig, tokenizer: Tokenizer, language: str | None) -> Proposal:
    if config.proposal.kind == "whisper":
        return WhisperProposal(tokenizer, config.proposal, language)
    if config.proposal.kind == "wav2vec2":
        return Wav2Vec2Proposal(tokenizer, config.proposal)
    return HybridProposal(tokenizer, config.frontend.width, config.proposal)


class Models(nn.Module):
    def __init__(self, config: ModelConfig, tokenizer: Tokenizer, ngram: Ngram, language: str | None = None) -> None:
        super().__init__()
        self.tokenizer, self.ngram = tokenizer, ngram
        self.proposal = build_proposal(config, tokenizer, language)
        self.prior: Prior | HubPrior = (
            HubPrior(tokenizer, config.prior, ngram)
            if config.prior.kind == "hub"
            else Prior(tokenizer.size, config.prior, ngram)
        )
        self.channel = Channel(tokenizer.size, config.frontend.width, config.channel)
        self.eval()

    def parts(self, *names: str) -> nn.ModuleDict:
        return nn.ModuleDict({name: self.get_submodule(name) for name in names})

    def save(self, path: Path, tensors: Mapping[str, Tensor]) -> None:
        """Write a `snapshot` of some of the parts."""
        write_tensors(path, tensors, {"tokenizer": self.tokenizer.fingerprint})

    def load(self, path: Path) -> None:
        """Load whichever parts the file holds."""
        tensors, record = read_tensors(path)
        if record.get("tokenizer") != self.tokenizer.fingerprint:
            raise UserError(f"{path}: these weights were trained with another tokenizer; restore it, or train again")
        for name, part in self.named_children():
            if held := section(name, tensors):
                restore(part, held, path)

    def generative_terms(self, batch: Batch, rows: Sequence[int], states: Sequence[State]) -> dict[str, Tensor]:
        """log p(h), log p(x|h) and |h| of each candidate. One that has weight zero gets -inf from the channel."""
        spelt = [self.proposal.spell(state) for state in states]
        texts = [text or () for text in spelt]
        channel = self.channel(batch, rows, texts)
        invalid = upload([text is None for text in spelt], channel.device)
        return {
            "prior": self.prior(texts),
            "channel": channel.masked_fill(invalid, -torch.inf),
            "length": upload([float(len(text)) for text in texts], channel.device),
        }

    def guide(self, batch: Batch) -> Guide:
        """The channel, in the form that a search can follow."""
        posteriors = self.channel.token_posteriors(batch, self._typical_text)
        return Guide.of(posteriors.numpy(force=True), batch.frames.numpy())

    @cached_property
    def _typical_text(self) -> list[State]:
        return self.ngram.sample(sentences=64, longest=64, seed=0)


def weighted_sum(terms: Mapping[str, Tensor], weights: Mapping[str, float]) -> Tensor:
    """Σ weight × term, in float64. A term of -inf rules its candidate out, whatever its weight."""
    values = torch.stack([terms[name].double() for name in weights], 1)
    total = values.nan_to_num(neginf=0) @ values.new_tensor(list(weights.values()))
    return total.masked_fill(values.isneginf().any(1), -torch.inf)
