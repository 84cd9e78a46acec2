"""The proposal q(h|x): one encoder over the cached features, with a CTC head and an attention decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.device import upload
from jsa_asr.experts.attention import AttentionDecoder, AttentionExpert
from jsa_asr.experts.base import Candidates, Proposer
from jsa_asr.experts.batch import Batch, within
from jsa_asr.experts.config import ProposalConfig
from jsa_asr.experts.ctc import CtcExpert, frames_needed
from jsa_asr.experts.layers.linear import Linear
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.jsa import State


class _Encoder(nn.Module):
    """Residual convolutions: the backbone has already looked at the whole utterance."""

    def __init__(self, features: int, config: ProposalConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.project = Linear(features, config.width)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(config.layers))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(config.width, config.width, (1, config.kernel), padding=(0, config.kernel // 2))
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor, frames: Tensor, noise: Noise | None) -> Tensor:
        x = self.project(features)
        real = upload(within(frames, x.shape[1]), x.device).to(x.dtype)[..., None]
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            # As an image of height 1 with channels last, the frames are convolved where they lie, without a copy.
            image = (norm(x) * real)[:, None].permute(0, 3, 1, 2)
            update = nn.functional.gelu(convolution(image).permute(0, 2, 3, 1)[:, 0])
            x = x + (noise.dropout(update, self.dropout) if noise else update)
        return self.norm(x)


class Proposal(nn.Module):
    def __init__(self, tokenizer: Tokenizer, features: int, config: ProposalConfig) -> None:
        super().__init__()
        self.tokenizer, self.config = tokenizer, config
        self.encoder = _Encoder(features, config)
        self.ctc_head = Linear(config.width, tokenizer.size)
        self.decoder = AttentionDecoder(
            tokenizer.size, config.width, config.decoder_width, config.decoder_layers, config.dropout
        )
        shares = {"ctc": config.ctc_share, "attention": 1 - config.ctc_share}
        self.shares = {name: share for name, share in shares.items() if share}  # of the loss, by the experts trained

    def experts(self, batch: Batch, noise: Noise | None = None) -> dict[str, Proposer]:
        """With `noise`, for training: augmented and with dropout."""
        features, frames = batch.features, batch.frames
        if noise:
            features, frames = noise.augment(features, frames, self.config.augmentation)
        hidden = self.encoder(features, frames, noise)
        return {
            "ctc": CtcExpert(self.ctc_head(hidden).float().log_softmax(2), frames, self.tokenizer),
            "attention": AttentionExpert(self.decoder, hidden, frames, self.tokenizer, noise),
        }

    def fits(self, state: State, frames: int) -> bool:
        """Whether an utterance of this length can be trained on this latent."""
        return frames_needed(state) <= frames

    def log_likelihood(self, batch: Batch, states: Sequence[State], noise: Noise) -> Tensor:
        """What training ascends: log q of each utterance's latent; -inf if it cannot be aligned."""
        experts, latents = self.experts(batch, noise), Candidates.of_states(range(len(states)), states, self.tokenizer)
        return torch.stack([share * experts[name].score(latents) for name, share in self.shares.items()]).sum(0)
