"""Settings of decoding, and the weights that are fitted for it on dev."""

from typing import Literal, get_args

from pydantic import Field, NonNegativeInt, PositiveInt

from jsa_asr.settings import Settings
from jsa_asr.weights import Weights

Mode = Literal["greedy", "lm", "joint"]
MODES: tuple[Mode, ...] = get_args(Mode)


class SearchConfig(Settings):
    beam: PositiveInt = Field(64, description="Hypotheses that the proposal's search keeps.")
    nbest: PositiveInt = Field(24, description="Length of its n-best lists.")
    segment_frames: NonNegativeInt = Field(150, description="CTC lists segments of about this length; 0 for whole.")
    shortlist: PositiveInt = Field(4, description="New candidates that Whisper scores at a time, for each utterance.")
    searches: PositiveInt = Field(3, description="Searches of dev spent on tuning the search's weights, each time.")


class DecodeConfig(SearchConfig):
    beam: PositiveInt = Field(128, description="Hypotheses that the proposal's search keeps.")
    searches: PositiveInt = Field(20, description="Searches of dev spent on tuning each system's search.")
    batch_seconds: PositiveInt = Field(120, description="Audio in a batch, padding included.")
    dev_minutes: PositiveInt = Field(30, description="The most dev audio on which anything is tuned.")


class Tuning(Settings):
    """What dev has chosen for a system. Each stage hands it to the next."""

    search: Weights = {"ngram": 1.5, "length": 2.8, "words": 0.0, "rarity": 0.9}  # of the proposal's search
    lm: Weights = {}  # without any, the search's order stands
    joint: Weights = {}  # without any, the mode is `lm`
    target: Weights = {}  # of the chains, before it is sharpened
