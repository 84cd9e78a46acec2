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


_training = partial(Step, parallel="ranks", keeps="training")


class _Planner:
    def __init__(self, config: Config, layout: Layout) -> None:
        self.config, self.layout = config, layout
        self.made_from, self.settings = partial(_made_from, layout), partial(_settings, config)
        self.labelled, self.dev = layout.transcripts("labelled"), layout.transcripts("dev")
        self.recognises = partial(has_recogniser, config, layout)

        text, settings = self.made_from(self.labelled, layout.lm_text), self.settings
        of_the_encoder = (f"model.recogniser.{key}" for key in ("enabled", "model", "language"))
        arpa = [config.model.ngram.arpa] if config.model.ngram.arpa else []
        self.tokenizer = Step(1, layout.tokenizer.parent, "prepare.tokenizer", settings("model.tokenizer"), text)
        self.frontend = Step(
            1,
            layout.whitening.parent,
            "frontend.choose",
            settings("model.frontend", "corpus.language", *of_the_encoder),
            self.made_from(self.labelled),
        )
        self.ngram = Step(
            2,
            layout.ngram.parent,
            "prepare.ngram",
            settings("model.ngram"),
            lambda: text() | file_digests(arpa),
            needs=(self.tokenizer,),
        )

    def data(self) -> Step:
        """Later steps depend on what it wrote and not on its settings, so a corpus may move, or gain audio."""
        corpus = self.config.corpus
        sources = partial(file_digests, input_files(corpus))
        return Step(0, self.layout.data, "prepare.data", corpus.model_dump(mode="json"), sources, keeps="files")

    def features(self, name: str) -> Step:
        layout = self.layout
        audio = layout.data / STAMP, layout.data / name / "wav.scp", layout.data / name / "segments"
        return Step(
            1,
            layout.features(name),
            f"features.extract {name}",
            {},
            self.made_from(layout.whitening, layout.choices, *audio),
            needs=(self.frontend,),
            wanted=partial(layout.has, name),
            parallel="jobs",
            keeps="files",
        )

    def nbest(self, stage: int, name: str, wanted: Callable[[], bool], channel: Step | None = None) -> Step:
        """A set's lists: the backbone's own or, after `channel`, those of all stage 2's experts."""
        layout, source = self.layout, "joint" if channel else "backbone"
        return Step(
            stage,
            layout.nbest(source, name),
            f"decode.{source}_nbest {name}",
            self.settings("model.recogniser"),
            self.made_from(*layout.models("supervised") if channel else [layout.ngram], sets=[name]),
            needs=(channel,) if channel else (self.ngram, self.frontend),
            wanted=lambda: layout.has(name) and wanted(),
            parallel="jobs",
        )

    def stage_2(self) -> list[Step]:
        """The channel comes last, and weighs all the experts."""
        layout, settings, made_from = self.layout, self.settings, self.made_from
        proposal = _training(
            2,
            layout.pretrained("proposal").path,
            "train.proposal",
            settings("seed", "model.proposal", "pretrain.proposal"),
            made_from(self.labelled, self.dev, layout.ngram, layout.whitening, sets=["labelled", "dev"]),
            needs=(self.ngram, self.frontend),
        )
        prior = _training(
            2,
            layout.pretrained("prior").path,
            "train.prior",
            settings("seed", "model.prior", "pretrain.prior"),
            made_from(self.labelled, self.dev, layout.lm_text, layout.ngram),
            needs=(self.ngram,),
        )
        channel = _training(
            2,
            layout.pretrained("channel").path,
            "train.channel",
            settings("model.channel", "pretrain.channel", "model.recogniser", "target"),
            made_from(layout.pretrained("proposal").model, layout.pretrained("prior").model),
            needs=(proposal, prior),
        )
        bootstrap = self.nbest(2, "unlabelled", lambda: self.recognises() and not layout.has("labelled"))
        return [self.ngram, bootstrap, proposal, prior, self.nbest(2, "dev", self.recognises), channel]

    def exists(self, system: str) -> bool:
        return system in systems(self.config, self.layout)

    def stage_3(self, channel: Step) -> dict[str, Step]:
        """By system."""
        config, layout, start = self.config, self.layout, self.layout.models("supervised")
        trained = {
            name: _training(
                3,
                layout.system(name).path,
                f"train.system {name}",
                dict(flattened(config.method(name).model_dump(mode="json"), f"{name}.")),
                self.made_from(*start, *[layout.transcripts("oracle")] * (name == "oracle"), sets=["unlabelled"]),
                needs=(channel,),
                wanted=partial(self.exists, name),
            )
            for name in ("jsa", *config.compare)
        }
        if config.finetune.enabled:
            trained["finetuned"] = _training(
                3,
                layout.system("finetuned").path,
                "finetune.whisper",
                self.settings("finetune"),
                self.made_from(*start, sets=["unlabelled"]),
                needs=(trained["jsa"],),
            )
        return trained

    def decode(self, system: str, training: Step) -> Step:
        layout = self.layout

        def inputs() -> dict[str, str]:
            return self.made_from(*layout.models(system), self.dev, layout.transcripts("test"), sets=["dev", "test"])()

        return Step(
            4,
            layout.decode(system),
            f"decode.system {system}",
            self.settings("decode"),
            inputs,
            needs=(training,),
            wanted=partial(self.exists, system),
            parallel="jobs",
        )

    def results(self) -> Step:
        layout = self.layout

        def inputs() -> dict[str, str]:
            names = systems(self.config, layout)
            made = [path for name in names for path in (layout.decode(name) / STAMP, layout.system(name).summary)]
            return content_digests(layout.root, [*made, layout.transcripts("oracle"), layout.config])

        return Step(5, layout.root / "score", "prepare.results", {}, inputs)


def plan(config: Config, layout: Layout) -> list[Step]:
    planner = _Planner(config, layout)
    *stage_2, channel = planner.stage_2()
    trained = planner.stage_3(channel)
    decodes = [planner.decode(name, trained.get(name, channel)) for name in ("pretrained", "supervised", *trained)]
    if config.model.proposal.kind == "none":  # a pretrained proposal of format 1, which can only be decoded again
        return [*decodes, planner.results()]

    def chains_ask_the_backbone() -> bool:
        return layout.has("unlabelled") and backbone_helps(config, layout)

    return [
        planner.data(),
        planner.tokenizer,
        planner.frontend,
        *map(planner.features, SETS),
        *stage_2,
        channel,
        *(planner.nbest(3, name, chains_ask_the_backbone, channel) for name in ("dev", "unlabelled")),
        *trained.values(),
        planner.nbest(4, "test", planner.recognises),
        *decodes,
        planner.results(),
    ]
