"""Settings of the proposals that start from a pretrained model."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from jsa_asr.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]


class MaskingConfig(Settings):
    frames: Share = Field(0.1, description="Share of frames masked in training.")
    span: PositiveInt = Field(5, description="Frames in each mask.")
    channels: Share = Field(0.1, description="Share of channels masked.")


class WhisperConfig(Settings):
    recognises_as_it_comes: ClassVar[bool] = True
    input_keys: ClassVar[tuple[str, ...]] = tuple(
        f"model.proposal.{key}" for key in ("kind", "model", "train", "cache_encoder")
    )

    kind: Literal["whisper"] = "whisper"
    model: str = Field("openai/whisper-small", description="A hub name or a folder.")
    train: Literal["lora", "decoder", "full"] = Field("lora", description="lora adapts the encoder and the decoder.")
    lora_rank: PositiveInt = Field(32, description="Of the update to each linear layer.")
    cache_encoder: bool = Field(True, description="With train=decoder, store its output: 3 kB × width an utterance.")
    summarise_padding: bool = Field(False, description="The decoder attends to 48 frames for all the padding.")
    gradient_checkpointing: bool = Field(False, description="Compute each layer twice, in much less memory.")
    tokens_per_second: PositiveFloat | None = Field(
        None, description="The most that a transcript has. Default: 15, or 45 in scripts that Whisper spells in bytes."
    )
    masking: MaskingConfig = Field(
        MaskingConfig(), description="Of the spectrogram. Cached encoder output has only its frames masked."
    )


class Wav2Vec2Config(Settings):
    recognises_as_it_comes: ClassVar[bool] = False  # its output layer is new
    input_keys: ClassVar[tuple[str, ...]] = ("model.proposal.kind",)

    kind: Literal["wav2vec2"] = "wav2vec2"
    model: str = Field("facebook/wav2vec2-xls-r-300m", description="wav2vec2, HuBERT, WavLM or MMS: a name or folder.")
    gradient_checkpointing: bool = Field(False, description="Compute each layer twice, in much less memory.")
    masking: MaskingConfig = Field(MaskingConfig(frames=0.3, span=10), description="Of the transformer's input.")
