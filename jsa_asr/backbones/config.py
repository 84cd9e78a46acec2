"""Settings of the backbone: which of its layers give the features, and whether its own recogniser is used."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from jsa_asr.settings import Settings


class FrontendConfig(Settings):
    kind: Literal["whisper", "wav2vec2", "log_mel"] = Field(
        "whisper", description="wav2vec2 covers HuBERT, WavLM and MMS."
    )
    model: str = Field("openai/whisper-small", description="The backbone: a hub name or a folder.")
    layers: list[int] | None = Field(
        None, min_length=1, description="Layers to join, from 1; negative from the top. Default: stage 1 chooses."
    )
    registers: list[NonNegativeInt] | None = Field(
        None, description="Positions of Whisper's padding that are always encoded. Default: stage 1 finds them."
    )
    width: PositiveInt = Field(256, description="Dimensions kept by the whitening.")
    whitening_seconds: PositiveInt = Field(600, description="Audio on which the layers and the whitening are fitted.")


class RecogniserConfig(Settings):
    enabled: bool = Field(True, description="Whether the backbone's own decoder or CTC head is an expert.")
    model: str | None = Field(None, description="Another model to take it from, at the cost of a second encoder.")
    beam: PositiveInt = Field(3, description="Hypotheses that Whisper's search keeps.")
    leads: bool = Field(False, description="Whether modes greedy and lm use it in place of the proposal.")
    language: str | None = Field(None, description="The model's code for the language. Default: stage 1 finds it.")
