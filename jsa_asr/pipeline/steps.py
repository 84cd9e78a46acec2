"""The steps of stages 0 to 5: each one's folder, and the settings and files that it is made from. No torch here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from jsa_asr.data.prepare import input_files
from jsa_asr.layout import SETS, STAMP, Layout
from jsa_asr.pipeline.choices import backbone_helps, has_recogniser, systems
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.recipes import flattened
from jsa_asr.pipeline.stamps import content_digests, file_digests, shard_digests

_OF_THE_ENCODER = ("enabled", "model", "language")  # the settings of the recogniser that stage 1 depends on


@dataclass(frozen=True)
class Step:
    stage: int
    folder: Path
    job: str  # "module.function" under jsa_asr.pipeline, then its argument if it has one
    own_settings: dict[str, Any]
    inputs: Callable[[], dict[str, str]]  # digests, taken once the earlier steps have run
    needs: tuple[Step, ...] = ()
    wanted: Callable[[], bool] = lambda: True  # known once stage 0 has run
    parallel: Literal["no", "jobs", "ranks"] = "no"
    # What the folder keeps when it is stale: files that its job reuses or replaces, or training, until --force.
    keeps: Literal["nothing", "files", "training"] = "nothing"

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for need in self.needs for key, value in need.settings.items()} | self.own_settings

    def depends_on(self, other: Step) -> bool:
        return any(need is other or need.depends_on(other) for need in self.needs)


def _made_from(layout: Layout, *paths: Path, sets: Iterable[str] = ()) -> Callable[[], dict[str, str]]:
    return lambda: content_digests(layout.root, paths) | shard_digests(layout, sets)


def _settings(config: Config, *keys: str) -> dict[str, Any]:
    prefixes = tuple(f"{key}." for key in keys)
    return {key: value for key, value in flattened(config.model_dump(mode="json")) if f"{key}.".startswith(prefixes)}


def plan(config: Config, layout: Layout) -> list[Step]:
    made_from, settings = partial(_made_from, layout), partial(_settings, config)
    labelled, dev = layout.transcripts("labelled"), layout.transcripts("dev")
    text = made_from(labelled, layout.lm_text)

    # Later steps depend on what stage 0 wrote and not on its settings, so a corpus may move, or gain audio.
    sources = partial(file_digests, input_files(config.corpus))
    data = Step(0, layout.data, "prepare.data", config.corpus.model_dump(mode="json"), sources, keeps="files")

    tokenizer = Step(1, layout.tokenizer.parent, "prepare.tokenizer", settings("model.tokenizer"), text)
    whitening = Step(
        1,
        layout.whitening.parent,
        "frontend.choose",
        settings("model.frontend", "corpus.language", *(f"model.recogniser.{key}" for key in _OF_THE_ENCODER)),
        made_from(labelled),
    )
    features = [
        Step(
            1,
            layout.features(name),
            f"features.extract {name}",
            {},
            made_from(
                layout.whitening,
                layout.choices,
                layout.data / STAMP,
                layout.data / name / "wav.scp",
                layout.data / name / "segments",
            ),
            needs=(whitening,),
            wanted=partial(layout.has, name),
            parallel="jobs",
            keeps="files",
        )
        for name in SETS
    ]

    arpa = [config.model.ngram.arpa] if config.model.ngram.arpa else []
    ngram = Step(
        2,
        layout.ngram.parent,
        "prepare.ngram",
        settings("model.ngram"),
        lambda: text() | file_digests(arpa),
        (tokenizer,),
    )

    def nbest(stage: int, source: str, name: str, wanted: Callable[[], bool], *needs: Step) -> Step:
        made_of = layout.models("supervised") if source == "joint" else [layout.ngram]
        return Step(
            stage,
            layout.nbest(source, name),
            f"decode.{source}_nbest {name}",
            settings("model.recogniser"),
            made_from(*made_of, sets=[name]),
            needs,
            wanted=lambda: layout.has(name) and wanted(),
            parallel="jobs",
        )

    recognises, helps = partial(has_recogniser, config, layout), partial(backbone_helps, config, layout)
    bootstrap = nbest(
        2, "backbone", "unlabelled", lambda: recognises() and not layout.has("labelled"), ngram, whitening
    )
    dev_lists, test_lists = (
        nbest(stage, "backbone", name, recognises, ngram, whitening) for stage, name in [(2, "dev"), (4, "test")]
    )
    training = partial(Step, parallel="ranks", keeps="training")
    proposal = training(
        2,
        layout.pretrained("proposal").path,
        "train.proposal",
        settings("seed", "model.proposal", "pretrain.proposal"),
        made_from(labelled, dev, layout.ngram, layout.whitening, sets=["labelled", "dev"]),
        needs=(ngram, whitening),
    )
    prior = training(
        2,
        layout.pretrained("prior").path,
        "train.prior",
        settings("seed", "model.prior", "pretrain.prior"),
        made_from(labelled, dev, layout.lm_text, layout.ngram),
        needs=(ngram,),
    )
    channel = training(
        2,
        layout.pretrained("channel").path,
        "train.channel",
        settings("model.channel", "pretrain.channel", "model.recogniser", "target"),
        made_from(layout.pretrained("proposal").model, layout.pretrained("prior").model),
        needs=(proposal, prior),
    )
    joint_lists = [
        nbest(3, "joint", name, lambda: layout.has("unlabelled") and helps(), channel) for name in ("dev", "unlabelled")
    ]

    def exists(system: str) -> bool:
        return system in systems(config, layout)

    trained = {
        name: training(
            3,
            layout.system(name).path,
            f"train.system {name}",
            dict(flattened(config.method(name).model_dump(mode="json"), f"{name}.")),
            made_from(
                *layout.models("supervised"), *[layout.transcripts("oracle")] * (name == "oracle"), sets=["unlabelled"]
            ),
            needs=(channel,),
            wanted=partial(exists, name),
        )
        for name in ("jsa", *config.compare)
    }

    def decoded_from(system: str) -> dict[str, str]:
        return made_from(*layout.models(system), dev, layout.transcripts("test"), sets=["dev", "test"])()

    if config.finetune.enabled:
        trained["finetuned"] = training(
            3,
            layout.system("finetuned").path,
            "train.finetune",
            settings("finetune"),
            made_from(*layout.models("supervised"), sets=["unlabelled"]),
            needs=(trained["jsa"],),
        )
    decodes = [
        Step(
            4,
            layout.decode(name),
            f"decode.system {name}",
            settings("decode"),
            partial(decoded_from, name),
            needs=(trained.get(name, channel),),
            wanted=partial(exists, name),
            parallel="jobs",
        )
        for name in ("pretrained", "supervised", *trained)
    ]

    def decoded() -> dict[str, str]:
        made = [
            path
            for name in systems(config, layout)
            for path in (layout.decode(name) / STAMP, layout.system(name).summary)
        ]
        return content_digests(layout.root, [*made, layout.transcripts("oracle"), layout.config])

    results = Step(5, layout.root / "score", "prepare.results", {}, decoded)
    if config.model.proposal.kind == "none":  # a pretrained proposal of format 1, which can only be decoded again
        return [*decodes, results]
    stage_2 = [ngram, bootstrap, proposal, prior, dev_lists, channel]
    return [
        data,
        tokenizer,
        whitening,
        *features,
        *stage_2,
        *joint_lists,
        *trained.values(),
        test_lists,
        *decodes,
        results,
    ]
