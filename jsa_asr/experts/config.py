"""Settings of the proposal, the prior and the channel."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from jsa_asr.backbones.config import FrontendConfig, RecogniserConfig
from jsa_asr.data.tokenizer import TokenizerConfig
from jsa_asr.search.config import NgramConfig
from jsa_asr.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]


class AugmentationConfig(Settings):
    noise: float = Field(0.5, ge=0, description="Standard deviation of the noise added to whitened features.")
    frames: Share = Field(0.15, description="Share of frames masked.")
    span: PositiveInt = Field(2, description="Frames in each mask.")
    channels: Share = Field(0.15, description="Share of channels masked.")
    echo: float = Field(0.4, ge=0, description="The loudest that a shifted copy of the utterance is added.")
    stretch: Share = Field(0.1, description="The most by which an utterance is made longer or shorter.")


class ProposalConfig(Settings):
    kind: Literal["hybrid", "none"] = Field("hybrid", description="none only decodes, with the backbone's recogniser.")
    width: PositiveInt = Field(320, description="Of the convolutional encoder.")
    layers: PositiveInt = Field(4, description="Residual convolutions.")
    kernel: Literal[1, 3, 5, 7, 9] = Field(3, description="Frames that each convolution sees.")
    decoder_width: int = Field(128, gt=0, multiple_of=32, description="Of the attention decoder, 32 a head.")
    decoder_layers: PositiveInt = Field(1, description="Of the attention decoder.")
    ctc_share: float = Field(0.8, ge=0, le=1, description="Of the loss; the attention decoder has the rest.")
    search: Literal["ctc", "attention"] = Field("ctc", description="The head that searches; the other rescores.")
    tail: Literal["ctc", "attention"] = Field("ctc", description="The density q that draws and scores.")
    dropout: Share = Field(0.25, description="In the encoder and the decoder.")
    augmentation: AugmentationConfig = AugmentationConfig()

    @model_validator(mode="after")
    def _used_heads_are_trained(self) -> Self:
        untrained = {0.0: "ctc", 1.0: "attention"}.get(self.ctc_share)
        if untrained in (self.search, self.tail):
            raise ValueError(
                f"ctc_share={self.ctc_share} leaves the {untrained} head untrained, but search or tail uses it"
            )
        return self


class TextEncoderConfig(Settings):
    width: PositiveInt = Field(128, description="Of the transformer.")
    layers: PositiveInt = Field(2, description="Of the transformer.")
    heads: PositiveInt = Field(4, description="Attention heads; must divide the width.")
    reach: PositiveInt = Field(1, description="How many tokens away each layer looks.")

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self


class PriorConfig(TextEncoderConfig):
    kind: Literal["transformer"] = "transformer"
    heads: PositiveInt = Field(8, description="Attention heads; must divide the width.")
    reach: PositiveInt = Field(6, description="How many tokens back each layer looks.")


class HubPriorConfig(Settings):
    kind: Literal["hub"] = "hub"
    model: str = Field("openai-community/gpt2", description="A causal language model: a hub name or a folder.")
    batch_tokens: PositiveInt = Field(2048, description="Of its own tokens, scored at once.")


class ChannelConfig(TextEncoderConfig):
    gaussians: PositiveInt = Field(1, description="In each token's mixture.")
    silence_gaussians: PositiveInt = Field(4, description="In the mixture of the silence between tokens.")


class ModelConfig(Settings):
    """All that is needed to build the models again."""

    tokenizer: TokenizerConfig = TokenizerConfig()
    frontend: FrontendConfig = FrontendConfig()
    recogniser: RecogniserConfig = RecogniserConfig()
    proposal: ProposalConfig = ProposalConfig()
    ngram: NgramConfig = NgramConfig()
    prior: Annotated[PriorConfig | HubPriorConfig, Field(discriminator="kind")] = PriorConfig()
    channel: ChannelConfig = ChannelConfig()
