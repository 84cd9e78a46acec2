"""What Whisper's decoder attends to. Most of the encoder's 30 seconds are padding, which a few frames can replace."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from jsa_asr.models.linear import rounded_up
from jsa_asr.models.noise import Noise
from jsa_asr.models.proposals.config import MaskingConfig
from jsa_asr.models.proposals.waveforms import masked

_MARGIN = 8  # frames of padding that count as speech
_MEANS = 16  # of equal stretches of the padding
_OUTLIERS = 32  # frames far from their stretch's mean: attention rests on these, so they stay as they are


class Speech(NamedTuple):
    hidden: Tensor  # [utterances, frames, width]
    bias: Tensor | None = None  # [utterances, frames], added in attention: the log of how many frames each stands for

    @classmethod
    def summarised(cls, hidden: Tensor, frames: Sequence[int]) -> Self:
        with torch.autocast(hidden.device.type, enabled=False):
            rows = [_summary(own, count + _MARGIN) for own, count in zip(hidden, frames, strict=True)]
        size = rounded_up(max(len(counts) for _, counts in rows))
        return cls(
            torch.stack([pad(own, (0, 0, 0, size - len(own))) for own, _ in rows]),
            torch.stack([pad(counts, (0, size - len(counts))) for _, counts in rows]).log(),
        )

    def masked(self, noise: Noise, config: MaskingConfig) -> Self:
        """Spans of frames are hidden from attention. The decoder cannot do without some channels, so all stay."""
        counts = self.hidden.new_ones(self.hidden.shape[:2]) if self.bias is None else self.bias.exp()
        kept = masked(counts[..., None], noise, config.model_copy(update={"channels": 0}))[..., 0]
        return self._replace(bias=kept.log())


def _summary(hidden: Tensor, heard: int) -> tuple[Tensor, Tensor]:
    """One utterance's frames, with the padding's stand-ins first, and how many frames each stands for."""
    speech, padding = hidden[:heard], hidden[heard:].float()
    if len(padding) <= _MEANS + _OUTLIERS:
        return hidden, padding.new_ones(len(hidden))
    stretches = torch.arange(len(padding), device=hidden.device) * _MEANS // len(padding)
    members = one_hot(stretches).T.float()  # [means, frames]
    means = members @ padding / members.sum(1, keepdim=True)
    outliers = (padding.detach() - means[stretches]).norm(dim=1).topk(_OUTLIERS).indices.sort().values
    members = members.index_fill(1, outliers, 0)
    counts = members.sum(1)
    stand_ins = torch.cat([members @ padding / counts.clamp_min(1)[:, None], padding[outliers]])
    return torch.cat([stand_ins.to(hidden.dtype), speech]), pad(counts, (0, _OUTLIERS + len(speech)), value=1)
