"""Settings of training."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jsa_asr.decoding.config import SearchConfig
from jsa_asr.settings import Settings


class StepConfig(Settings):
    step_sizes: Literal["cosine", "robbins_monro"] = Field("cosine", description="How steps shrink after the warm-up.")
    learning_rate: PositiveFloat = Field(3e-3, description="At its peak.")
    warm_up: float = Field(0.05, ge=0, lt=1, description="Share of the run over which steps grow.")
    weight_decay: NonNegativeFloat = Field(0.01, description="Of matrices.")
    averaging: Annotated[float, Field(ge=0, lt=1)] | None = Field(
        0.98, description="Decay of the iterate average that is used and shipped; null for a running mean."
    )


class PriorTraining(StepConfig):
    learning_rate: PositiveFloat = Field(5e-3, description="At its peak.")
    steps: PositiveInt = Field(400, description="Updates, cut short at `epochs`.")
    epochs: PositiveInt = Field(10, description="The most passes over the text.")
    batch_tokens: PositiveInt = Field(2048, description="Text in a batch.")


class LoopConfig(StepConfig, SearchConfig):
    epochs: NonNegativeInt = Field(6, description="Passes over the speech.")
    min_steps: NonNegativeInt = Field(350, description="On little speech, epochs are added to reach this many updates.")
    batch_seconds: PositiveFloat = Field(60, description="Audio in a batch, over all ranks, padding included.")
    regularisation: NonNegativeFloat = Field(1, description="Scales the proposal's dropout, noise and masks.")
    accumulate: PositiveInt = Field(1, description="Parts in which each rank computes its share of a batch.")
    validations: PositiveInt = Field(
        40, description="The most times that dev is decoded, evenly spread over the epochs."
    )
    window: PositiveInt = Field(8, description="Shards whose utterances are shuffled together.")


class TargetConfig(Settings):
    """Weights to hold in the chains' target; the others are fitted on dev. The first four, if all given, are all."""

    prior: NonNegativeFloat | None = Field(None, description="Of log p(h).")
    channel: NonNegativeFloat | None = Field(None, description="Of log p(x|h).")
    length: float | None = Field(None, description="Of the number of tokens.")
    anchor: NonNegativeFloat | None = Field(None, description="Of the proposal as stage 2 left it.")
    backbone: NonNegativeFloat | None = Field(None, description="Of the backbone's own recogniser.")

    @property
    def is_whole(self) -> bool:
        return None not in (self.prior, self.channel, self.length, self.anchor)

    def held(self, searcher: str, has_backbone: bool) -> dict[str, float]:
        """By the names of the experts. The anchor is the head that searches."""
        given = {name: weight for name, weight in self if weight is not None and (has_backbone or name != "backbone")}
        return {searcher if name == "anchor" else name: weight for name, weight in given.items()}


class MethodConfig(LoopConfig):
    kernel: Literal["head_tail", "mis", "head_state", "hard_em", "top", "greedy"] = Field(
        "head_tail", description="head_tail and mis are exact; top and greedy are pseudo-labelling."
    )
    head: PositiveInt = Field(6, description="Candidates in the head from the proposal, and as many stored ones.")
    tail: PositiveInt = Field(2, description="Draws from the proposal in each head_tail step.")
    steps: PositiveInt = Field(1, description="Of the kernel, in each visit.")
    span_steps: NonNegativeInt = Field(0, description="Phrase swaps tried after them.")
    keep_chains: bool = Field(True, description="If false, each visit starts its chain anew.")
    learn: list[Literal["proposal", "channel"]] = Field(
        ["proposal", "channel"], min_length=1, description="[channel] is SAEM."
    )
    channel_learning_rate: PositiveFloat = Field(5e-4, description="At its peak.")
    labelled_seconds: NonNegativeFloat = Field(25, description="Transcribed audio added to each batch.")
    finishing_steps: NonNegativeInt = Field(60, description="On transcribed speech alone, after the last epoch.")
    lm_scale: PositiveFloat = Field(0.85, description="The head's search has dev's best weights times this.")
    sharpness: PositiveFloat = Field(5, description="The chains' target is π to this power.")
    max_degenerate: float = Field(0.5, gt=0, le=1, description="Stop if a larger share of latents is empty or loops.")


class PretrainConfig(Settings):
    proposal: LoopConfig = LoopConfig(epochs=10, min_steps=700, batch_seconds=40, validations=5, regularisation=1.15)
    prior: PriorTraining = PriorTraining()
    channel: LoopConfig = LoopConfig(epochs=3, min_steps=250, batch_seconds=40, validations=1, learning_rate=4e-3)


class FinetuneConfig(LoopConfig):
    enabled: bool = Field(False, description="Whether stage 3 ends by fine-tuning Whisper itself.")
    learning_rate: PositiveFloat = Field(5e-5, description="At its peak, for a width of 512; less for a wider model.")
    warm_up: float = Field(0.1, ge=0, lt=1, description="Share of the run over which steps grow.")
    epochs: NonNegativeInt = Field(3, description="Passes over the unlabelled speech.")
    min_steps: NonNegativeInt = Field(100, description="On little speech, epochs are added to reach this many updates.")
    batch_seconds: PositiveFloat = Field(40, description="Audio in a batch, over all ranks, padding included.")
    validations: PositiveInt = Field(3, description="The most times that dev is decoded.")
    labelled_seconds: NonNegativeFloat = Field(10, description="Transcribed audio added to each batch.")


class RunConfig(Settings):
    """How the work is done. Changing these does not make finished work stale."""

    ngpu: NonNegativeInt | None = Field(
        None, description="GPUs on each node, a rank on each. Default: one if there is one."
    )
    cpu_ranks: PositiveInt = Field(1, description="Ranks that train when there is no GPU.")
    nj: PositiveInt = Field(1, description="Processes for features and decoding when there is no GPU.")
    launcher: str | None = Field(None, description="A command that starts the ranks in place of a local torchrun.")
    mixed_precision: bool = Field(True, description="bfloat16 where the hardware has it.")
    checkpoint_seconds: NonNegativeFloat = Field(600, description="The longest time between checkpoints.")
    shard_utterances: PositiveInt = Field(1024, description="The most in a new shard.")
    shard_minutes: PositiveFloat = Field(30, description="The most audio in a new shard.")
