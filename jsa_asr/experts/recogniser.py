"""The recogniser that a backbone comes with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from jsa_asr.backbones.base import Backbone
from jsa_asr.backbones.frontend import encodings
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.device import upload
from jsa_asr.experts.base import Proposer
from jsa_asr.experts.batch import Batch
from jsa_asr.store.features import OUTPUT, WAVEFORM


class Recogniser(nn.Module, ABC):
    def __init__(self, backbone: Backbone, tokenizer: Tokenizer, shares_encoder: bool) -> None:
        """If it `shares_encoder` with the features, their pass has left its output in the batch."""
        super().__init__()
        self.backbone, self.tokenizer, self.shares_encoder = backbone, tokenizer, shares_encoder

    def outputs(self, batch: Batch) -> list[Tensor]:
        """The encoder's, for each utterance."""
        device = batch.features.device
        if self.shares_encoder:
            return [upload(read(OUTPUT), device) for read in batch.streams]
        parts: list[list[Tensor]] = [[] for _ in batch.ids]
        for row, encoding in encodings(self.backbone, [read(WAVEFORM) for read in batch.streams], [1], device):
            parts[row] += [] if encoding.output is None else [encoding.output]
        return list(map(torch.cat, parts))

    @abstractmethod
    def load_format_1(self, tensors: Mapping[str, Tensor]) -> None:
        """Take on what this model learned as the proposal of an experiment in format 1."""

    @abstractmethod
    def expert(self, batch: Batch) -> Proposer: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write a standard Hugging Face folder."""
