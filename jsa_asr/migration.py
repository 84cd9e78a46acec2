"""Records of format 1 as today's. They are converted as they are read, and the files stay as they are."""

from collections.abc import Mapping
from typing import Any

type Record = dict[str, Any]

_SEARCH = {"lm": "ngram", "token": "length", "word": "words", "unigram": "rarity"}
_GONE_FROM_LOOPS = ("optimiser", "head_by", "samples", "refit_target")


def _loop(settings: Mapping[str, Any]) -> Record:
    kept = {key: value for key, value in settings.items() if key not in (*_GONE_FROM_LOOPS, "weights", "guided")}
    return {"segment_frames" if key == "piece_frames" else key: value for key, value in kept.items()}


def _model(model: Mapping[str, Any], language: str | None) -> Record:
    """Features had no registers. A pretrained proposal becomes a recogniser with an encoder of its own."""
    proposal, recogniser = dict(model.get("proposal", {})), dict[str, Any](enabled=False)
    if (kind := proposal.get("kind", "hybrid")) != "hybrid":
        recogniser = {"model": proposal["model"], "leads": True, "language": _language(kind, language)}
        proposal = {"kind": "none"}
    elif proposal.get("tail") == "mixture":
        proposal["tail"] = "ctc"
    frontend = {**model.get("frontend", {}), "registers": []}
    return {**model, "frontend": frontend, "proposal": proposal, "recogniser": recogniser}


def _language(kind: str, given: str | None) -> str:
    return (given or "en") if kind == "whisper" else "und"


def migrated_config(config: Record) -> Record:
    """Of an experiment's config.yaml."""
    new = dict(config)
    if "model" in config:
        new["model"] = _model(config["model"], config.get("corpus", config).get("language"))
    if "pretrain" in config:
        new["pretrain"] = {name: _loop(own) for name, own in config["pretrain"].items() if name != "bootstrap_minutes"}
    if "baselines" in config:
        new["baselines"] = {name: _loop(own) for name, own in config["baselines"].items()}
    return new | {name: _loop(config[name]) for name in ("jsa", "decode") if name in config}


def migrated_description(about: Record) -> Record:
    """Of an export."""
    proposal = about["model"]["proposal"]
    searcher = proposal["search"] if proposal["kind"] == "hybrid" else "backbone"
    return migrated_config(about) | {"weights": migrated_tuning(about["weights"], searcher)}


def migrated_settings(settings: Record) -> Record:
    """Of a stamp. What it lacks would go unchecked, so it gains the values that format 1 implied."""
    new = {key.replace("piece_frames", "segment_frames"): value for key, value in settings.items()}
    if new.get("model.frontend.kind") == "whisper":
        new["model.frontend.registers"] = []
    if new.get("model.proposal.kind", "hybrid") != "hybrid":
        new = {key: value for key, value in new.items() if not key.startswith("model.proposal.")}
        new["model.proposal.kind"] = "none"
    elif new.get("model.proposal.tail") == "mixture":
        new["model.proposal.tail"] = "ctc"
    return new


def migrated_tuning(weights: Record, searcher: str) -> Record:
    """Of stage 4's weights or of training's. `searcher` is the expert that searched: ctc, attention or backbone."""
    search = {name: weights["search"][old] for old, name in _SEARCH.items()}
    second = "attention" if searcher == "ctc" else "ctc"
    rescoring: dict[str, Record] = {
        mode: {second if name == "second" else name: weight for name, weight in own.items()}
        for mode, own in weights.get("rescoring", {}).items()
    }
    target = {searcher if name == "anchor" else name: weight for name, weight in weights.get("target", {}).items()}

    def spelt_out(mode: Mapping[Any, float]) -> Record:
        """With the search's score as the sum that it is."""
        parts = {searcher: 1} | {
            name: weight for name, weight in search.items() if name != "rarity" or searcher == "ctc"
        }
        names = [name for name in {**parts, **mode} if name != "search"]
        return {name: mode.get(name, 0) + mode["search"] * parts.get(name, 0) for name in names}

    lm, joint = rescoring.get("lm", {}), spelt_out(rescoring["joint"]) if "joint" in rescoring else target
    if searcher == "backbone":  # its search is no longer tuned, so the ranking does that work
        lm = spelt_out({"search": 1})
    return {"search": search, "lm": lm, "joint": joint, "target": target}


def migrated_progress(progress: Record, searcher: str) -> Record:
    """Of a checkpoint."""
    best = progress["best"] and progress["best"] | {"weights": migrated_tuning(progress["best"]["weights"], searcher)}
    return progress | {"weights": migrated_tuning(progress["weights"], searcher), "best": best}
