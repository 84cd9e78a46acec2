"""Settings of the n-gram and of the searches that it guides."""

from pathlib import Path

from pydantic import Field

from jsa_asr.settings import Settings


class NgramConfig(Settings):
    order: int = Field(default=10, ge=1, le=32, description="Tokens in the longest n-gram.")
    pruning: float = Field(
        default=0.5, ge=0, description="Contexts seen fewer times than this per million tokens are left out."
    )
    max_tokens: int = Field(
        default=30_000_000, ge=1, le=2_000_000_000, description="Longer text is thinned to about this."
    )
    arpa: Path | None = Field(default=None, description="An ARPA file, of tokens or of words, to use instead.")


class SearchWeights(Settings):
    """A hypothesis scores `acoustic + lm * log p(h) + token * tokens + word * separators + channel * guide`."""

    lm: float = Field(default=1.0, ge=0, le=100, description="Weight of the n-gram's log-probability.")
    token: float = Field(default=0.0, ge=-100, le=100, description="Bonus per token.")
    word: float = Field(default=0.0, ge=-100, le=100, description="Further bonus per separator.")
    channel: float = Field(default=0.0, ge=0, le=100, description="Weight of the channel's guide; never in mode lm.")
    unigram: float = Field(
        default=0.0, ge=0, le=2, description="CTC frames are divided by token frequency to this power."
    )
