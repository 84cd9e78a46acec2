"""Whisper's log-mel spectrogram: the input of its encoder, and the frontend that needs no download."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
lazy from transformers.audio_utils import mel_filter_bank

from jsa_asr.backbones.base import MARGIN, SAMPLES_PER_FRAME, Backbone, Encoding, frame_count
from jsa_asr.constants import SAMPLE_RATE


class LogMel(Backbone):
    """One layer, with two columns of the spectrogram to a frame."""

    filters: Tensor

    def __init__(self, bins: int = 80) -> None:
        super().__init__()
        self.width = 2 * bins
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

    def forward(self, waveforms: Sequence[np.ndarray], layers: Sequence[int]) -> list[Encoding]:
        frames = list(map(frame_count, waveforms))
        columns = self.spectrogram(waveforms, max(frames) + MARGIN).mT
        return [Encoding(row[: 2 * count].reshape(count, 1, -1)) for row, count in zip(columns, frames, strict=True)]
