"""The whole config of a run."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jsa_asr.data.config import CorpusConfig
from jsa_asr.decoding.config import DecodeConfig
from jsa_asr.experts.config import ModelConfig
from jsa_asr.settings import Settings
from jsa_asr.training.config import FinetuneConfig, MethodConfig, PretrainConfig, RunConfig, TargetConfig

Baseline = Literal["pseudo_label", "jsa_mis", "hard_em", "oracle"]

# What makes each baseline what it is. In all else it is trained as `jsa` is.
_BASELINES: dict[str, dict[str, Any]] = {
    "pseudo_label": {"kernel": "top", "span_steps": 0, "learn": ["proposal"], "lm_scale": 0.75},
    "jsa_mis": {"kernel": "mis", "steps": 1, "span_steps": 0},
    "hard_em": {"kernel": "hard_em", "span_steps": 0},
}


class Config(Settings):
    seed: int = Field(0, description="Of everything from stage 2 on.")
    corpus: CorpusConfig = CorpusConfig()
    model: ModelConfig = ModelConfig()
    pretrain: PretrainConfig = PretrainConfig()
    target: TargetConfig = TargetConfig()
    jsa: MethodConfig = MethodConfig()
    compare: list[Baseline] = Field([], description="Systems to train beside `supervised` and `jsa`.")
    baselines: dict[Baseline, dict[str, Any]] = Field({}, description="For each, settings in place of those of `jsa`.")
    finetune: FinetuneConfig = FinetuneConfig()
    decode: DecodeConfig = DecodeConfig()
    run: RunConfig = RunConfig()

    def method(self, system: str) -> MethodConfig:
        own = {name: settings for name, settings in self.baselines.items() if name == system}
        return MethodConfig(**self.jsa.model_dump() | _BASELINES.get(system, {}) | next(iter(own.values()), {}))

    @model_validator(mode="after")
    def _baselines_are_methods(self) -> Self:
        for system in self.baselines:
            self.method(system)
        return self
