"""A system: every model that takes part in choosing a transcript, and the experts that they give for a batch."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn

from jsa_asr.backbones.base import Backbone
from jsa_asr.backbones.families import FAMILIES, build_backbone, family_of
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.experts.base import Expert
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.channel import Channel, ChannelExpert
from jsa_asr.experts.config import ModelConfig
from jsa_asr.experts.hub_prior import HubPrior
from jsa_asr.experts.parameters import read_tensors, restore, section, write_tensors
from jsa_asr.experts.prior import Prior
from jsa_asr.experts.proposal import Proposal
from jsa_asr.experts.recogniser import Recogniser
from jsa_asr.experts.text import text_experts
from jsa_asr.experts.wav2vec2 import Wav2Vec2Recogniser
from jsa_asr.experts.whisper.recogniser import WhisperRecogniser
from jsa_asr.search.ngram import Ngram

BACKBONE = "backbone"  # the expert that the backbone's own recogniser gives
RECOGNISERS: dict[str, type] = {"whisper": WhisperRecogniser, "wav2vec2": Wav2Vec2Recogniser}


def backbone_of(config: ModelConfig) -> Backbone:
    """That of the features. It has its recogniser, unless none is used or another model gives it."""
    frontend, own = config.frontend, config.recogniser
    language = own.language if own.enabled and not own.model else None
    return build_backbone(frontend.kind, frontend.model, frontend.registers, language)


class System:
    def __init__(self, config: ModelConfig, tokenizer: Tokenizer, ngram: Ngram, device: torch.device) -> None:
        """`config` has what stage 1 chose. The pretrained models are loaded when they are first needed."""
        self.config, self.tokenizer, self.ngram, self.device = config, tokenizer, ngram, device
        self.parts = nn.ModuleDict()  # that are trained here
        if config.proposal.kind != "none":
            self.parts["proposal"] = self.proposal = Proposal(tokenizer, config.frontend.width, config.proposal)
        self.prior: Prior | HubPrior = (
            HubPrior(tokenizer, config.prior, ngram)
            if config.prior.kind == "hub"
            else Prior(tokenizer.size, config.prior, ngram)
        )
        self.channel = Channel(tokenizer.size, config.frontend.width, config.channel)
        self.parts.update({"prior": self.prior, "channel": self.channel})
        self.parts.to(device).eval()
        self._text_experts = text_experts(ngram, self.prior, tokenizer.separator)

        self.heads = list(self.proposal.shares) if "proposal" in self.parts else []  # the proposal's experts
        self.searchers = [config.proposal.search] * bool(self.heads) + [BACKBONE] * config.recogniser.enabled
        self.spare_heads = [name for name in self.heads if name not in self.searchers]
        self.names = [*self.heads, *[BACKBONE] * config.recogniser.enabled, "channel", *self._text_experts]
        # Modes greedy and lm have one recogniser.
        self.leader = self.searchers[-1 if config.recogniser.leads else 0]

    @cached_property
    def backbone(self) -> Backbone:
        return backbone_of(self.config).to(self.device)

    @cached_property
    def recogniser(self) -> Recogniser:
        own = self.config.recogniser
        if not own.model:
            return RECOGNISERS[self.config.frontend.kind](self.backbone, self.tokenizer, shares_encoder=True)
        family = family_of(own.model)
        language = FAMILIES[family].find_language(own.model, own.language, []) or own.language
        backbone = build_backbone(family, own.model, self.config.frontend.registers or None, language)
        return RECOGNISERS[family](backbone.to(self.device), self.tokenizer, shares_encoder=False)

    def experts(self, batch: Batch, name: str, proposal: Proposal | None = None) -> Mapping[str, Expert]:
        """The expert `name`, and any that come of the same work. `proposal` takes the place of the system's."""
        if name in self.heads:
            return (proposal or self.proposal).experts(batch)
        if name == BACKBONE:
            return {name: self.recogniser.expert(batch)}
        return {"channel": ChannelExpert(self.channel, batch), **self._text_experts}

    def select(self, *names: str) -> nn.ModuleDict:
        """Parts to train or to save. The recogniser is one only once it has been asked for here."""
        if "recogniser" in names and "recogniser" not in self.parts:
            cast(WhisperRecogniser, self.recogniser).unfreeze()  # stage 1 lets no other be fine-tuned
            self.parts["recogniser"] = self.recogniser
        return nn.ModuleDict({name: self.parts[name] for name in names})

    def save(self, path: Path, tensors: Mapping[str, Tensor]) -> None:
        """Write a `snapshot` of some of the parts."""
        write_tensors(path, tensors, {"tokenizer": self.tokenizer.fingerprint})

    def load(self, path: Path) -> None:
        """Load whichever parts the file holds."""
        tensors, record = read_tensors(path)
        if record.get("tokenizer") != self.tokenizer.fingerprint:
            raise UserError(f"{path}: these weights were trained with another tokenizer; restore it, or train again")
        for name, part in self.parts.items():
            if held := section(name, tensors):
                restore(part, held, path)
        if held := section("recogniser", tensors):
            cast(WhisperRecogniser, self.recogniser).load(held)
        if not self.heads and (held := section("proposal.model", tensors)):
            self.recogniser.load_format_1(held)
