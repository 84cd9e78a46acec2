"""The steps of stages 0 to 5: each one's folder, and the settings and files that it is made from. No torch here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from jsa_asr.layout import SETS, STAMP, Layout
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.recipes import flattened
from jsa_asr.pipeline.stamps import content_digests, file_digests, shard_digests


@dataclass(frozen=True)
class Step:
    stage: int
    folder: Path
    job: tuple[str, ...]  # "module.function" under jsa_asr.pipeline, and its argument if it has one
    settings: dict[str, Any] = field(default_factory=dict)  # its own, and those of the steps that it needs
    inputs: Callable[[], dict[str, str]] = dict  # digests, taken once the earlier steps have run
    needs: tuple["Step", ...] = ()
    wanted: Callable[[], bool] = lambda: True  # known once stage 0 has run
    parallel: Literal["no", "jobs", "ranks"] = "no"
    # When stale: its folder is emptied, or its job reuses what it can, or it holds training, which is never lost unasked.
    keeps: Literal["nothing", "shards", "training"] = "nothing"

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


def plan(config: Config, layout: Layout) -> list[Step]:
    from jsa_asr.data.prepare import input_files

    everything = dict(flattened(config.model_dump(mode="json")))
    steps: list[Step] = []

    def add(stage: int, folder: Path, job: str, keys: Iterable[str], *needs: Step, **more: Any) -> Step:
        prefixes = tuple(f"{key}." for key in keys)
        settings = {key: value for key, value in everything.items() if f"{key}.".startswith(prefixes)}
        for need in needs:
            settings |= need.settings
        steps.append(Step(stage, folder, tuple(job.split()), settings | more.pop("settings", {}), needs=needs, **more))
        return steps[-1]

    def made_from(*paths: Path, sets: Iterable[str] = ()) -> Callable[[], dict[str, str]]:
        return lambda: content_digests(layout.root, paths) | shard_digests(layout, sets)

    # Later steps depend on what stage 0 wrote and not on its settings, so a corpus may move, or gain audio.
    add(
        0,
        layout.data,
        "prepare.data",
        ["corpus"],
        inputs=lambda: file_digests(input_files(config.corpus)),
        keeps="shards",
    )

    labelled, dev = layout.transcripts("labelled"), layout.transcripts("dev")
    text = made_from(labelled, layout.lm_text)
    tokenizer = add(1, layout.tokenizer.parent, "prepare.tokenizer", ["model.tokenizer"], inputs=text)
    whitening = add(1, layout.whitening.parent, "features.whitening", ["model.frontend"], inputs=made_from(labelled))
    for name in SETS:
        add(
            *(1, layout.features(name), f"features.extract {name}", config.model.proposal.input_keys, whitening),
            inputs=made_from(
                layout.whitening, layout.data / STAMP, *(layout.data / name / f for f in ("wav.scp", "segments"))
            ),
            wanted=lambda name=name: layout.has(name),
            parallel="jobs",
            keeps="shards",
        )

    arpa = [config.model.ngram.arpa] if config.model.ngram.arpa else []
    ngram = add(
        2, layout.ngram.parent, "prepare.ngram", ["model.ngram"], tokenizer, inputs=lambda: text() | file_digests(arpa)
    )
    trains = {"parallel": "ranks", "keeps": "training"}
    speech = (labelled, dev, layout.ngram, layout.whitening)
    proposal = add(
        *(2, layout.pretrained("proposal").path, "train.proposal"),
        *(["seed", "model.proposal", "pretrain.proposal", "corpus.language"], ngram, whitening),
        inputs=made_from(*speech, sets=["labelled", "dev"]),
        **trains,
    )
    prior = add(
        *(2, layout.pretrained("prior").path, "train.prior", ["seed", "model.prior", "pretrain.prior"], ngram),
        inputs=made_from(labelled, dev, layout.lm_text, layout.ngram),
        **trains,
    )
    channel = add(
        *(2, layout.pretrained("channel").path, "train.channel"),
        *(["model.channel", "pretrain.channel", "pretrain.bootstrap_minutes", "target"], proposal, prior),
        inputs=made_from(layout.pretrained("proposal").model, layout.pretrained("prior").model),
        **trains,
    )

    trained = {"pretrained": channel, "supervised": channel}
    for name in ("jsa", *config.compare):
        oracle = [layout.transcripts("oracle")] if name == "oracle" else []
        trained[name] = add(
            *(3, layout.system(name).path, f"train.system {name}", [], channel),
            settings=dict(flattened(config.method(name).model_dump(mode="json"), f"{name}.")),
            inputs=made_from(*layout.models("supervised"), *oracle, sets=["unlabelled"]),
            wanted=lambda name=name: name in systems(config, layout),
            **trains,
        )
    for name, training in trained.items():
        add(
            *(4, layout.decode(name), f"decode.system {name}", ["decode"], training),
            inputs=made_from(*layout.models(name), dev, layout.transcripts("test"), sets=["dev", "test"]),
            wanted=lambda name=name: name in systems(config, layout),
            parallel="jobs",
        )

    def scored() -> dict[str, str]:
        stamps = [layout.decode(name) / STAMP for name in systems(config, layout)]
        summaries = [layout.system(name).summary for name in systems(config, layout)]
        return content_digests(layout.root, [*stamps, *summaries, layout.transcripts("oracle"), layout.config])

    add(5, layout.root / "score", "prepare.results", [], inputs=scored)
    return steps
