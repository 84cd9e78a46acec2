"""Everything about a run in progress that is not a tensor or a latent. A checkpoint holds it as JSON."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from jsa_asr.data.batching import Position
from jsa_asr.decoding.config import Tuning
from jsa_asr.jsa import Tally


@dataclass(frozen=True)
class EpochSums:
    """Sums over batches and ranks."""

    tally: Tally = field(default_factory=Tally)
    empty: int = 0
    looping: int = 0
    frames: int = 0  # trained on
    proposal_loss: float = 0.0
    channel_loss: float = 0.0

    def __add__(self, other: EpochSums) -> EpochSums:
        return EpochSums(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def summary(self) -> dict[str, Any]:
        """Losses are in nats per frame."""
        losses = {
            name: loss / self.frames for name in ("proposal_loss", "channel_loss") if (loss := getattr(self, name))
        }
        return losses | (
            self.tally.summary() | {"empty": self.empty, "looping": self.looping} if self.tally.visits else {}
        )


class Best(BaseModel):
    epoch: int
    cost: float
    weights: Tuning


class Progress(BaseModel):
    weights: Tuning
    position: Position = Position()
    labelled_position: Position = Position()
    step: int = 0
    seconds: float = 0.0
    # A round is the config's epochs over one set of shards. Audio that joins starts another.
    shards: str = ""  # a digest of them
    first_epoch: int = 0
    first_step: int = 0
    frames_seen: int = 0
    sums: EpochSums = EpochSums()
    log: list[dict[str, Any]] = []
    best: Best | None = None
    stopped: str | None = None  # why the round ended early
    manifest: str | None = None  # the generation of the latent store that belongs to these weights
