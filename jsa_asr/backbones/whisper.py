"""Whisper's encoder, at a cost that follows the utterance's length.

The encoder has only ever seen 30 seconds. A few silent frames, spread over the remaining positions and each weighted
in attention as the many that it replaces, stand for the padding. Beside them go the registers: the positions of the
padding in which the encoder keeps what it knows of the whole, and without which the decoder is lost.
"""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import langcodes
import numpy as np
import torch
from torch import Tensor, nn
lazy import transformers
lazy from transformers.models.whisper.modeling_whisper import WhisperEncoder
lazy from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from jsa_asr.backbones.attention import attend
from jsa_asr.backbones.base import MARGIN, SAMPLES_PER_FRAME, Backbone, Encoding, frame_count, standardised
from jsa_asr.backbones.loading import load_model, load_pretrained
from jsa_asr.backbones.log_mel import LogMel
from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.device import upload
from jsa_asr.errors import UserError

WINDOW = 1500  # frames: 30 seconds
_STAND_INS = 32
_REGISTERS = 24
_WHISPER_CODES = {"nb": "no", "jv": "jw", "fil": "tl", "cmn": "zh"}  # where Whisper's differ from the standard's
_DETECTED_WINDOWS = 3
_SURE = 0.9  # the probability at which a detected language is believed


def _attention(_: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, **options: Any) -> tuple[Tensor, None]:
    return attend(q, k, v, bias, options["scaling"]), None


class Whisper(Backbone):
    def __init__(self, model: str, registers: Sequence[int] | None, language: str | None) -> None:
        """Registers that are None are found."""
        super().__init__()
        self.name, self.language = model, language
        if language:
            self.model = load_model(transformers.WhisperForConditionalGeneration, model, optional=("proj_out",))
        else:
            self.model = load_model(WhisperEncoder, model, key_mapping={r"^(model\.)?encoder\.": ""})
        self.depth, self.width = len(self.encoder.layers), self.encoder.config.d_model
        self.log_mel = LogMel(self.encoder.config.num_mel_bins)
        self.registers = self._find_registers() if registers is None else sorted(registers)
        if self.registers:  # without them, as in format 1, the stand-ins always need room
            self.longest = WINDOW
            transformers.AttentionInterface.register("jsa_asr", _attention)
            config = copy.copy(self.encoder.config)  # the decoder shares the original
            config._attn_implementation = "jsa_asr"
            for layer in self.encoder.layers:
                layer.self_attn.config = config

    @property
    def encoder(self) -> Any:
        return self.model.model.encoder if self.language else self.model

    @classmethod
    def find_language(cls, model: str, given: str | None, sample: Sequence[np.ndarray]) -> str | None:
        try:
            generation = load_pretrained(transformers.GenerationConfig, model)
        except UserError:  # an encoder alone
            return None
        known = {name.strip("<|>"): token for name, token in (getattr(generation, "lang_to_id", None) or {}).items()}
        if not given:
            return cls(model, (), "en")._detect(known, sample) if known else "en"
        code = TO_LANGUAGE_CODE.get(given.lower(), given.lower().replace("_", "-").partition("-")[0])
        if code not in known and langcodes.tag_is_valid(code):
            code = langcodes.standardize_tag(code)
        code = _WHISPER_CODES.get(code, code)
        return code if code in (known or ["en"]) else None

    @torch.no_grad()
    def _detect(self, known: dict[str, int], sample: Sequence[np.ndarray]) -> str | None:
        size = WINDOW * SAMPLES_PER_FRAME
        speech = np.concatenate(sample)[: _DETECTED_WINDOWS * size]
        windows = self.with_full_padding(np.split(speech, range(size, len(speech), size)))
        start = torch.full((len(windows), 1), self.model.config.decoder_start_token_id)
        logits = self.model(encoder_outputs=(windows,), decoder_input_ids=start).logits[:, 0, list(known.values())]
        probability, best = logits.float().softmax(1).mean(0).max(0)
        return list(known)[best] if probability > _SURE else None

    @torch.no_grad()
    def _find_registers(self) -> list[int]:
        """The top layer's largest norms in the padding of a second of noise."""
        noise = np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE).astype(np.float32)
        x = self._convolved(self.log_mel.spectrogram([noise], WINDOW)) + self.encoder.embed_positions.weight
        for layer in self.encoder.layers:
            x = layer(x, None)
        first = frame_count(noise) + MARGIN
        return sorted((x[0, first:].float().norm(dim=1).topk(_REGISTERS).indices + first).tolist())

    def _convolved(self, spectrograms: Tensor) -> Tensor:
        return nn.functional.gelu(self.encoder.conv2(nn.functional.gelu(self.encoder.conv1(spectrograms)))).mT

    def _padding(self, heard: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions that stand for those from `heard` on, and how many each stands for."""
        registers, free = np.array(self.registers, np.int64), np.setdiff1d(np.arange(heard, WINDOW), self.registers)
        spread = np.append(free, 0)[(len(free) - 1) * np.arange(_STAND_INS) // (_STAND_INS - 1)]
        return np.append(spread, registers), np.append(np.full(_STAND_INS, len(free) / _STAND_INS), registers >= heard)

    def forward(
        self, waveforms: Sequence[np.ndarray], layers: Sequence[int], augment: Callable[[Tensor], Tensor] | None = None
    ) -> list[Encoding]:
        """An output's rows are the speech and then the padding. Its last column is the log of their weights."""
        frames = np.array(list(map(frame_count, waveforms)))
        heard = np.minimum(frames + MARGIN, WINDOW)
        size = int(heard.max())
        spectrograms = self.log_mel.spectrogram(waveforms, min(size + 4, WINDOW))
        if augment:
            spectrograms = torch.cat([augment(spectrograms[..., : 2 * size]), spectrograms[..., 2 * size :]], 2)
        x, positions = self._convolved(spectrograms), self.encoder.embed_positions.weight
        places, counts = map(np.stack, zip(*map(self._padding, heard), strict=True))
        silence = x[range(len(x)), np.minimum(heard, WINDOW - 1), None]
        x = torch.cat([x[:, :size] + positions[:size], silence + positions[upload(places, x.device)]], 1)
        counts = np.concatenate([np.arange(size) < heard[:, None], counts], 1)
        bias = upload(counts.astype(np.float32), x.device).log()
        hidden = {}
        for number, layer in enumerate(self.encoder.layers[: self.depth if self.language else max(layers)], 1):
            x = layer(x, bias[:, None, None])
            if number in layers:
                hidden[number] = x
        encodings = [Encoding(standardised([hidden[n][row, :end] for n in layers])) for row, end in enumerate(frames)]
        if self.language:
            outputs = torch.cat([self.encoder.layer_norm(x), bias[..., None]], 2)
            for row, own in enumerate(counts):
                encodings[row] = Encoding(encodings[row].layers, outputs[row, upload(np.flatnonzero(own), x.device)])
        return encodings

    def with_full_padding(self, waveforms: Sequence[np.ndarray]) -> Tensor:
        """[waveforms, 1500, width], as transformers computes it."""
        spectrograms = self.log_mel.spectrogram(waveforms, WINDOW)
        parts = spectrograms.split(1) if spectrograms.is_cpu else [spectrograms]  # one fits a CPU's cache
        return torch.cat([self.encoder(part).last_hidden_state for part in parts])

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder, save_original_format=bool(self.language))
        if self.language:
            load_pretrained(transformers.WhisperProcessor, self.name).save_pretrained(folder)
