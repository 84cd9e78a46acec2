"""Settings of the n-gram."""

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
