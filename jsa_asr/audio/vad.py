"""silero-vad's network (Silero Team, MIT), run on many frames at once.

The weights come from the installed package, which is never imported: that would set torch to one thread. Its own
wrapper takes one frame a call, though only the LSTM is sequential.
"""

from importlib.metadata import distribution

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

FRAME = 512  # samples at 16 kHz
CONTEXT = 64  # samples of the frame before


class VoiceDetector:
    """One per recording: it carries the LSTM's state from call to call."""

    def __init__(self) -> None:
        self._weights = load_file(
            str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors"))
        )
        self._lstm = torch.nn.LSTM(128, 128, device="meta")  # draws no random numbers
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        self._lstm.load_state_dict({f"{name}_l0": self._weights[f"lstm_cell.{name}"] for name in names}, assign=True)
        self._state: tuple[torch.Tensor, torch.Tensor] | None = None
        self._context = torch.zeros(CONTEXT)

    @torch.inference_mode()
    @torch.autocast("cpu", enabled=False)
    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The probability of speech in each frame of `samples`, which hold a whole number of frames."""
        weights = self._weights
        signal = torch.cat([self._context, torch.tensor(samples, dtype=torch.float32)])
        self._context = signal[-CONTEXT:]
        frames = F.pad(signal.unfold(0, CONTEXT + FRAME, FRAME), (0, CONTEXT), "reflect")
        real, imaginary = F.linear(frames.unfold(1, 256, 128), weights["stft_conv.weight"][:, 0]).chunk(2, dim=2)
        hidden = torch.hypot(real, imaginary).transpose(1, 2)  # (frames, 129 frequencies, 4)
        for layer, stride in enumerate((1, 2, 2, 1), 1):
            hidden = F.conv1d(hidden, weights[f"conv{layer}.weight"], weights[f"conv{layer}.bias"], stride, 1).relu()
        hidden, self._state = self._lstm(hidden[:, :, 0], self._state)  # (frames, 128)
        logits = F.linear(hidden.relu(), weights["final_conv.weight"][:, :, 0], weights["final_conv.bias"])
        return logits[:, 0].sigmoid().numpy()
