"""What the earlier stages left in an experiment folder, read and scored."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jsa_asr.console import say
from jsa_asr.data.kaldi import read_text
from jsa_asr.errors import UserError
from jsa_asr.evaluation.comparison import Decode, Row, compare
from jsa_asr.evaluation.score_files import Scored, read_references, references_from, score_file, score_texts
from jsa_asr.files import read_json
from jsa_asr.layout import DEFAULT_SYSTEMS, Layout


@dataclass(frozen=True)
class Training:
    seconds: float = 0.0
    best_epoch: int | None = None
    epochs: int | None = None
    kept_start: bool = False  # dev showed no reliable gain, so the starting model is the one shipped
    stopped: str | None = None  # why training ended early
    log: Sequence[dict[str, Any]] = ()  # an entry per epoch
    latents: Scored | None = None  # against the unlabelled set's true transcripts


@dataclass(frozen=True)
class Experiment:
    name: str
    config: str
    trainings: dict[str, Training]  # by system, in the order to show them
    decodes: dict[Decode, Scored]
    rows: list[Row]
    choices: Mapping[str, Any] = frozendict()  # stage 1's

    @property
    def shipped(self) -> Row | None:
        """The headline of the system that `transcribe` and `export` take."""
        rows = self.headlines
        return next((rows[name] for name in (*DEFAULT_SYSTEMS, *rows) if name in rows), None)

    @property
    def headline_set(self) -> str:
        return "test" if any(row.set == "test" for row in self.rows) else "dev"

    @property
    def modes(self) -> list[str]:
        return list(dict.fromkeys(row.mode for row in self.rows))

    @property
    def headline_mode(self) -> str:
        modes = [row.mode for row in self.rows if row.set == self.headline_set]
        return "joint" if "joint" in modes or not modes else modes[0]

    @property
    def headlines(self) -> dict[str, Row]:
        """By system, the rows that conclusions rest on."""
        return {row.system: row for row in self.rows if (row.mode, row.set) == (self.headline_mode, self.headline_set)}

    def row(self, system: str, mode: str, set: str) -> Row | None:
        return next((row for row in self.rows if (row.system, row.mode, row.set) == (system, mode, set)), None)


def hypothesis_file(expdir: Path, decode: Decode) -> Path:
    return Layout(expdir).decode(decode.system) / decode.mode / decode.set / "text"


def read_experiment(expdir: Path, systems: Sequence[str], modes: Sequence[str]) -> Experiment:
    layout, decodes = Layout(expdir), {}
    for name in ("dev", "test"):
        if layout.transcripts(name).exists():
            references = read_references(layout.transcripts(name))
            for decode in (Decode(system, mode, name) for mode in modes for system in systems):
                if hypothesis_file(expdir, decode).exists():
                    decodes[decode] = score_file(references, hypothesis_file(expdir, decode))
            if undecoded := [s for s in systems if not any((d.system, d.set) == (s, name) for d in decodes)]:
                say(f"{expdir / 'decode'}: {name} was not decoded with {', '.join(undecoded)}; stage 4 does that")
    trainings = {system: _read_training(layout, system) for system in systems}
    rows = compare(decodes, {system: training.seconds for system, training in trainings.items()})
    config = layout.config.read_text("utf-8") if layout.config.exists() else ""
    choices = read_json(layout.choices) if layout.choices.exists() else {}
    return Experiment(expdir.resolve().name, config, trainings, decodes, rows, choices)


def _read_training(layout: Layout, system: str) -> Training:
    if system == "pretrained":
        return Training()
    folder = layout.system(system)
    if not folder.summary.exists():
        raise UserError(f"{folder.summary}: missing, so {system} has not finished training; run its stage")
    summary = read_json(folder.summary)
    log = folder.path / "log.jsonl"
    return Training(
        summary["train_seconds"],
        summary.get("best_epoch"),
        summary.get("epochs"),
        summary.get("kept_start", False),
        summary.get("stopped"),
        list(map(json.loads, log.read_bytes().splitlines())) if log.exists() else [],
        _score_latents(layout.transcripts("oracle"), folder.latent_text),
    )


def _score_latents(oracle: Path, latents: Path) -> Scored | None:
    """Over the utterances that have both a latent and a true transcript. The report gives their number."""
    if not (oracle.exists() and latents.exists()):
        return None
    truths, hypotheses = read_text(oracle, "utf-8"), read_text(latents, "utf-8")
    shared = {id: truths[id] for id in hypotheses if id in truths}
    return score_texts(references_from(oracle, shared), hypotheses) if shared else None
