"""What stage 1 chose for an experiment, and the systems that follow from that and its data. No torch here."""

from pathlib import Path

from jsa_asr.decoding.config import Tuning
from jsa_asr.experts.config import ModelConfig
from jsa_asr.formats import read_record
from jsa_asr.layout import Layout
from jsa_asr.migration import migrated_tuning
from jsa_asr.pipeline.config import Config


def chosen_model(config: Config, layout: Layout, system: str = "jsa") -> ModelConfig:
    """The config's model with its layers, registers and language, as `system` uses it."""
    model = config.model.model_dump()
    if layout.choices.exists():
        choices = read_record(layout.choices)
        model |= {part: model[part] | choices[part] for part in ("frontend", "recogniser")}
    if system == "pretrained":
        model["proposal"] = {"kind": "none"}
    if system == "finetuned":
        model["recogniser"] |= {"model": model["recogniser"]["model"] or model["frontend"]["model"], "leads": True}
    return ModelConfig(**model)


def searcher(model: ModelConfig) -> str:
    return "backbone" if model.proposal.kind == "none" else model.proposal.search


def read_tuning(path: Path, model: ModelConfig) -> Tuning:
    return Tuning(**read_record(path, lambda old: migrated_tuning(old, searcher(model))))


def has_recogniser(config: Config, layout: Layout) -> bool:
    """Whether the backbone can transcribe the language. Known after stage 1."""
    return chosen_model(config, layout).recogniser.enabled


def backbone_helps(config: Config, layout: Layout) -> bool:
    """Known after stage 2."""
    path = layout.pretrained("channel").weights
    tuning = read_tuning(path, config.model)
    return "backbone" in {*tuning.joint, *tuning.target}


def systems(config: Config, layout: Layout) -> list[str]:
    """Those that this experiment's data allows, in the order of the results table."""
    unlabelled = layout.has("unlabelled")
    # A wav2vec2 proposal of format 1 had a new output layer, and so recognised nothing as it came.
    as_it_comes = config.model.proposal.kind != "none" or layout.decode("pretrained").exists()
    possible = {
        "pretrained": has_recogniser(config, layout) and as_it_comes,
        "supervised": layout.has("labelled"),
        **{name: name in config.compare and unlabelled for name in ("pseudo_label", "jsa_mis", "hard_em")},
        "jsa": unlabelled,
        "oracle": "oracle" in config.compare and layout.transcripts("oracle").exists(),
        "finetuned": config.finetune.enabled,
    }
    return [name for name, exists in possible.items() if exists]
