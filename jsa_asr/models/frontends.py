"""Frozen frontends: waveforms to 50 frames a second. No frame depends on the rest of the batch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from jsa_asr.constants import FRAMES_PER_SECOND, SAMPLE_RATE
from jsa_asr.errors import UserError
from jsa_asr.models.config import FrontendConfig
from jsa_asr.models.pretrained import load_pretrained, load_weights

SAMPLES_PER_FRAME = SAMPLE_RATE // FRAMES_PER_SECOND
_MARGIN = 8  # frames of real silence after each utterance
_STAND_INS = 32  # frames that stand for the rest of Whisper's 30 seconds


def frame_count(waveform: np.ndarray) -> int:
    return max(1, -(-len(waveform) // SAMPLES_PER_FRAME))


class Frontend(nn.Module, ABC):
    longest = 1500 - 2 * _MARGIN  # frames at once

    @abstractmethod
    def forward(self, waveforms: Sequence[np.ndarray]) -> list[Tensor]:
        """[frames, width] for each waveform."""

    def save(self, folder: Path) -> None:
        """Write what `build_frontend` needs if `folder` is given as the model."""


class LogMel(Frontend):
    """Whisper's log-mel spectrogram, two columns to a frame."""

    filters: Tensor

    def __init__(self, bins: int = 80) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        filters = mel_filter_bank(201, bins, 0, SAMPLE_RATE / 2, SAMPLE_RATE, norm="slaney", mel_scale="slaney")
        self.register_buffer("filters", torch.from_numpy(filters.T).float(), persistent=False)

    def spectrogram(self, waveforms: Sequence[np.ndarray], frames: int) -> Tensor:
        """[waveforms, bins, 2 × frames], the waveforms followed by silence."""
        padded = np.zeros((len(waveforms), frames * SAMPLES_PER_FRAME), np.float32)
        for row, waveform in zip(padded, waveforms, strict=True):
            row[: len(waveform)] = waveform
        device = self.filters.device
        window = torch.hann_window(400, device=device)
        spectrum = torch.stft(torch.from_numpy(padded).to(device), 400, 160, window=window, return_complex=True)
        with torch.autocast(device.type, enabled=False):
            power = spectrum.real.square() + spectrum.imag.square()
            log_mel = (self.filters @ power[..., :-1]).clamp_min(1e-10).log10()
        return (torch.maximum(log_mel, log_mel.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def forward(self, waveforms: Sequence[np.ndarray]) -> list[Tensor]:
        frames = list(map(frame_count, waveforms))
        columns = self.spectrogram(waveforms, max(frames) + _MARGIN).mT
        return [row[: 2 * count].reshape(count, -1) for row, count in zip(columns, frames, strict=True)]


def _layer_numbers(config: FrontendConfig, depth: int) -> list[int]:
    if not all(0 < abs(layer) <= depth for layer in config.layers):
        raise UserError(f"{config.model} has {depth} layers, so model.frontend.layers cannot be {config.layers}")
    return [layer % (depth + 1) for layer in config.layers]


def _joined(layers: Sequence[Tensor]) -> Tensor:
    return torch.cat([nn.functional.layer_norm(x.float(), x.shape[-1:]) for x in layers], -1)


class WhisperFrontend(Frontend):
    """Layers of Whisper's encoder, at a cost that follows the utterance's length.

    The encoder has only ever seen 30 seconds. A few silent frames, spread over the remaining positions and each
    weighted in attention as the many that it replaces, give nearly the features of full padding.
    """

    def __init__(self, config: FrontendConfig) -> None:
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__()
        self.encoder = load_weights(WhisperEncoder, config.model, key_mapping={r"^(model\.)?encoder\.": ""})
        self.layers = _layer_numbers(config, len(self.encoder.layers))
        self.log_mel = LogMel(self.encoder.config.num_mel_bins)

    def forward(self, waveforms: Sequence[np.ndarray]) -> list[Tensor]:
        frames = list(map(frame_count, waveforms))
        size = max(frames) + _MARGIN
        x = self.log_mel.spectrogram(waveforms, size + 4)
        x = nn.functional.gelu(self.encoder.conv2(nn.functional.gelu(self.encoder.conv1(x)))).mT
        positions = self.encoder.embed_positions.weight
        heard = torch.tensor(frames, device=x.device)[:, None] + _MARGIN
        spread = heard + (len(positions) - 1 - heard) * torch.arange(_STAND_INS, device=x.device) // (_STAND_INS - 1)
        x = torch.cat([x[:, :size] + positions[:size], x[:, size, None] + positions[spread]], 1)
        padding = torch.where(torch.arange(size, device=x.device) < heard, 0, -torch.inf)
        bias = torch.cat([padding, ((len(positions) - heard) / _STAND_INS).log().expand(-1, _STAND_INS)], 1)
        hidden = [x]
        for layer in self.encoder.layers[: max(self.layers)]:
            hidden.append(layer(hidden[-1], bias[:, None, None]))
        return [_joined([hidden[n][row, :count] for n in self.layers]) for row, count in enumerate(frames)]

    def save(self, folder: Path) -> None:
        self.encoder.save_pretrained(folder, save_original_format=False)


class Wav2Vec2Frontend(Frontend):
    """Layers of wav2vec2, HuBERT, WavLM or MMS. One utterance at a time, since their group norm would see padding."""

    def __init__(self, config: FrontendConfig) -> None:
        from transformers import AutoFeatureExtractor, AutoModel

        super().__init__()
        self.extractor = load_pretrained(AutoFeatureExtractor, config.model)
        self.model = load_weights(AutoModel, config.model, optional=("masked_spec_embed",))
        self.layers = _layer_numbers(config, self.model.config.num_hidden_layers)

    def forward(self, waveforms: Sequence[np.ndarray]) -> list[Tensor]:
        return list(map(self._one, waveforms))

    def _one(self, waveform: np.ndarray) -> Tensor:
        # The convolutions see 400 samples and step by 320.
        padded = np.pad(waveform, (0, frame_count(waveform) * SAMPLES_PER_FRAME + 80 - len(waveform)))
        samples = self.extractor(padded, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
        hidden = self.model(samples.to(self.model.device), output_hidden_states=True).hidden_states
        return _joined([hidden[n][0] for n in self.layers])

    def save(self, folder: Path) -> None:
        self.extractor.save_pretrained(folder)
        self.model.save_pretrained(folder)


def build_frontend(config: FrontendConfig) -> Frontend:
    if config.kind == "log_mel":
        return LogMel()
    return WhisperFrontend(config) if config.kind == "whisper" else Wav2Vec2Frontend(config)
