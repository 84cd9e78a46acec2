"""Settings of decoding, and the weights that are fitted for it on dev."""

from typing import Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from jsa_asr.search.config import SearchWeights
from jsa_asr.settings import Settings

Mode = Literal["greedy", "lm", "joint"]
MODES: tuple[Mode, ...] = get_args(Mode)


class DecodeConfig(Settings):
    beam: PositiveInt = Field(128, description="Hypotheses that the search keeps.")
    nbest: PositiveInt = Field(24, description="Hypotheses that are rescored.")
    piece_frames: NonNegativeInt = Field(150, description="`joint` rescores pieces of about this length; 0 for whole.")
    searches: PositiveInt = Field(20, description="Searches of dev spent on tuning each system's weights.")
    batch_seconds: PositiveInt = Field(120, description="Audio in a batch, padding included.")
    dev_minutes: PositiveInt = Field(30, description="The most dev audio on which anything is tuned.")
    weights: SearchWeights = Field(
        SearchWeights(lm=1.5, token=2.8, unigram=0.9),
        description="Where tuning starts; with no dev set, the weights used.",
    )
    guided: SearchWeights | None = Field(
        None, description="The same for an attention decoder's search that the channel guides: JSA's head, and `joint`."
    )

    @model_validator(mode="after")
    def _only_guided_has_the_channel(self) -> Self:
        if self.weights.channel or (self.guided and not self.guided.channel):
            raise ValueError("the channel's weight must be 0 in decode.weights, and over 0 in decode.guided")
        return self


class DecodingWeights(Settings):
    """A mode's rescoring weights name terms of `Candidates.terms`. Without any, the search's order stands."""

    search: SearchWeights
    rescoring: dict[Mode, dict[str, float]] = {}
    guided: SearchWeights | None = None  # `joint`'s search, if it is not `lm`'s

    def searched_as(self, mode: Mode) -> Mode:
        """`joint` is `lm` where the channel did not help on dev."""
        return mode if mode in self.rescoring or (mode == "joint" and self.guided) else "lm"
