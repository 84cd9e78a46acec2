"""A whole Whisper: frozen as an expert, or learning from transcripts."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
lazy import transformers

from jsa_asr.backbones.loading import load_pretrained
from jsa_asr.backbones.whisper import WINDOW, Whisper
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.device import working_type
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.experts.recogniser import Recogniser
from jsa_asr.experts.whisper.decoder import Gathered, WhisperDecoder
from jsa_asr.experts.whisper.expert import WhisperExpert
from jsa_asr.experts.whisper.vocabulary import Vocabulary
from jsa_asr.jsa import State
from jsa_asr.store.features import WAVEFORM

_MASKED_SHARE, _MASKED_COLUMNS = 0.1, 10  # of the spectrogram's time and bins in training; in each mask of time


class WhisperRecogniser(Recogniser):
    backbone: Whisper

    def __init__(self, backbone: Whisper, tokenizer: Tokenizer, shares_encoder: bool) -> None:
        super().__init__(backbone, tokenizer, shares_encoder)
        words, generation = load_pretrained(transformers.AutoTokenizer, backbone.name), backbone.model.generation_config
        self.vocabulary = Vocabulary(words, generation, backbone.language or "", tokenizer)
        self.most_tokens = backbone.model.config.max_target_positions - len(self.vocabulary.prefix)
        self._gathered: Gathered | None = None
        self._unadapted: dict[str, Tensor] = {}  # the weights under a LoRA, which a later one replaces

    def _weights(self) -> Gathered:
        """Gathered once, unless they are learning."""
        module = self.backbone.model.model.decoder
        dtype, learning = working_type(module.device), module.layer_norm.weight.requires_grad
        gathered = self._gathered
        if gathered is None or gathered.output.dtype != dtype:
            gathered = Gathered.of(module, self.vocabulary.end, dtype)
        self._gathered = None if learning else gathered
        return gathered

    def decoder(self, outputs: Sequence[Tensor]) -> WhisperDecoder:
        speech = nn.utils.rnn.pad_sequence([x[:, :-1] for x in outputs], batch_first=True)
        log_weights = nn.utils.rnn.pad_sequence([x[:, -1].detach() for x in outputs], True, -torch.inf)
        return WhisperDecoder(self._weights(), self.vocabulary, speech, log_weights)

    def padded_decoder(self, waveforms: Sequence[np.ndarray]) -> WhisperDecoder:
        speech = self.backbone.with_full_padding(waveforms)
        return WhisperDecoder(self._weights(), self.vocabulary, speech, speech.new_zeros(speech.shape[:2]))

    def expert(self, batch: Batch) -> WhisperExpert:
        return WhisperExpert(self, batch)

    def unfreeze(self) -> None:
        """All but the embeddings learn. They are also the output layer, and would forget the words not said."""
        model = self.backbone.model.model.requires_grad_(True)
        for frozen in (model.decoder.embed_tokens, model.decoder.embed_positions, model.encoder.embed_positions):
            frozen.requires_grad_(False)
        self._begin_freely()

    def _begin_freely(self) -> None:
        """A Whisper that has learned may begin with a bare space, or say nothing."""
        self.vocabulary.never_first, self.backbone.model.generation_config.begin_suppress_tokens = [], None

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Take on what fine-tuning has taught. Every weight but the embeddings is among the `tensors`."""
        self.load_state_dict(tensors, strict=False)
        self._begin_freely()

    def _target(self, state: State) -> State:
        return (*self.vocabulary.tokens(self.tokenizer.decode(state)), self.vocabulary.end)

    def fits(self, state: State, frames: int) -> bool:
        return frames <= WINDOW and len(self._target(state)) <= self.most_tokens

    def log_likelihood(self, batch: Batch, states: Sequence[State], noise: Noise) -> Tensor:
        """What fine-tuning ascends."""

        def masked(spectrograms: Tensor) -> Tensor:
            return noise.masked(spectrograms.mT, _MASKED_SHARE, _MASKED_COLUMNS, _MASKED_SHARE).mT

        encodings = self.backbone([read(WAVEFORM) for read in batch.streams], [1], masked)
        decoder = self.decoder([encoding.output for encoding in encodings])
        return decoder.log_probs(range(len(states)), list(map(self._target, states)))

    def load_format_1(self, tensors: Mapping[str, Tensor]) -> None:
        model = self.backbone.model
        model.load_state_dict(tensors, strict=False)
        self._begin_freely()
        for name, down in tensors.items():
            if (layer := name.removesuffix(".lora_A.default.weight")) != name:  # LoRA, at a scale of 1
                weight = model.get_submodule(layer).weight
                weight.data = self._unadapted.setdefault(layer, weight.data) + (
                    tensors[f"{layer}.lora_B.default.weight"] @ down
                ).to(weight)

    def save(self, folder: Path) -> None:
        """With settings under which `generate` is our greedy search."""
        self.backbone.save(folder)
        generation = copy.deepcopy(self.backbone.model.generation_config)
        generation.update(num_beams=1, do_sample=False, return_timestamps=False, forced_decoder_ids=None)
        special = range(self.vocabulary.end + 1, self.vocabulary.prefix[-1] + 1)  # all but the timestamps
        generation.suppress_tokens = [*self.vocabulary.suppressed, *special]
        if getattr(generation, "is_multilingual", False):
            generation.language, generation.task = self.backbone.language, "transcribe"
        generation.save_pretrained(folder)
