"""The steps of stages 0 to 5: each one's folder, and the settings and files that it is made from. No torch here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from jsa_asr.data.prepare import input_files
from jsa_asr.layout import SETS, STAMP, Layout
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
    needs: tuple["Step", ...] = ()
    wanted: Callable[[], bool] = lambda: True  # known once stage 0 has run
    parallel: Literal["no", "jobs", "ranks"] = "no"
    # What the folder keeps when it is stale: files that its job reuses or replaces, or training, until --force.
    keeps: Literal["nothing", "files", "training"] = "nothing"

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for need in self.needs for key, value in need.settings.items()} | self.own_settings

    def depends_on(self, other: "Step") -> bool:
        return any(need is other or need.depends_on(other) for need in self.needs)


def systems(config: Config, layout: Layout) -> list[str]:
    """Those that this experiment's data allows, in the order of the results table."""
    possible = {
        "pretrained": config.model.proposal.recognises_as_it_comes,
        "supervised": layout.has("labelled"),
        **{
            name: name in config.compare and layout.has("unlabelled") for name in ("pseudo_label", "jsa_mis", "hard_em")
        },
        "jsa": layout.has("unlabelled"),
        "oracle": "oracle" in config.compare and layout.transcripts("oracle").exists(),
    }
    return [name for name, exists in possible.items() if exists]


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
    whitening = Step(1, layout.whitening.parent, "features.whitening", settings("model.frontend"), made_from(labelled))
    features = [
        Step(
            1,
            layout.features(name),
            f"features.extract {name}",
            settings(*config.model.proposal.input_keys),
            made_from(
                layout.whitening, layout.data / STAMP, layout.data / name / "wav.scp", layout.data / name / "segments"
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
    training = partial(Step, parallel="ranks", keeps="training")
    proposal = training(
        2,
        layout.pretrained("proposal").path,
        "train.proposal",
        settings("seed", "model.proposal", "pretrain.proposal", "corpus.language"),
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
        settings("model.channel", "pretrain.channel", "pretrain.bootstrap_minutes", "target", "decode.guided"),
        made_from(layout.pretrained("proposal").model, layout.pretrained("prior").model),
        needs=(proposal, prior),
    )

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
    decodes = [
        Step(
            4,
            layout.decode(name),
            f"decode.system {name}",
            settings("decode"),
            made_from(*layout.models(name), dev, layout.transcripts("test"), sets=["dev", "test"]),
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
    return [
        data,
        tokenizer,
        whitening,
        *features,
        ngram,
        proposal,
        prior,
        channel,
        *trained.values(),
        *decodes,
        results,
    ]
