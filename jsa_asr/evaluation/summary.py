"""The results in a table and a few plain sentences: RESULTS.md, and the top of the report."""

from dataclasses import dataclass
from typing import Literal

from jsa_asr.evaluation.bootstrap import RESAMPLES, Interval
from jsa_asr.evaluation.comparison import Row
from jsa_asr.evaluation.experiment import Experiment


@dataclass(frozen=True)
class Finding:
    tone: Literal["good", "bad", "unsure", "note"]
    text: str


def findings(experiment: Experiment) -> list[Finding]:
    """Whether JSA helped comes first."""
    found = _verdicts(experiment) if experiment.rows else []
    if not experiment.rows:
        found.append(Finding("unsure", "Nothing was measured: no dev or test set was decoded. Give --dev or --test."))
    elif experiment.headline_set == "dev":
        found.append(Finding("note", "These are dev results, so optimistic: models were chosen on dev. Give --test."))
    for system, training in experiment.trainings.items():
        if training.stopped:
            found.append(Finding("note", f"{system} stopped early: {training.stopped.rstrip('.')}."))
        if training.kept_start and system != "jsa":
            found.append(Finding("note", f"{system} showed no reliable gain on dev, and kept its starting model."))
    return found + _of_the_backbone(experiment)


def _of_the_backbone(experiment: Experiment) -> list[Finding]:
    found, shipped = [], experiment.shipped
    if shipped and (alone := experiment.row("pretrained", "greedy", shipped.set)):
        figures = f"{alone.rate:.1f}% {alone.measure.upper()}, against {shipped.rate:.1f}% for {shipped.system}"
        found.append(
            Finding("note" if shipped.rate <= alone.rate else "bad", f"The backbone as it comes has {figures}.")
        )
    if experiment.choices.get("probe"):
        layers, losses = experiment.choices["frontend"]["layers"], experiment.choices["probe"].items()
        probed = ", ".join(f"{loss:.2f} at {layer}" for layer, loss in losses)
        text = (
            f"The features come from layers {', '.join(map(str, layers))}. Each layer's probe had this loss: {probed}."
        )
        found.append(Finding("note", text))
    return found


def _verdicts(experiment: Experiment) -> list[Finding]:
    rows = experiment.headlines
    if not (jsa := rows.get("jsa")):
        return []
    found = []
    if kept_start := experiment.trainings["jsa"].kept_start:
        found.append(Finding("bad", "JSA did not help: dev showed no reliable gain, so the starting model is shipped."))
    elif jsa.baseline and jsa.vs_baseline is not None:
        found.append(_against(jsa, rows[jsa.baseline], jsa.vs_baseline, jsa.vs_baseline_interval))
    if jsa.vs_pseudo_label is not None:
        found.append(_against(jsa, rows["pseudo_label"], jsa.vs_pseudo_label, jsa.vs_pseudo_label_interval))
    if jsa.wrr is not None and jsa.wrr > 0 and not kept_start:
        rival = rows.get("pseudo_label")
        rivals = f"; pseudo_label recovers {share(rival.wrr, rival.wrr_interval)}" if rival else ""
        text = f"JSA recovers {share(jsa.wrr, jsa.wrr_interval)} of the gap to the oracle{rivals}."
        found.append(Finding("note", text))
    return found


def _against(jsa: Row, rival: Row, change: float, interval: Interval | None) -> Finding:
    figures = f"{jsa.rate:.1f}% {jsa.measure.upper()} against {rival.rate:.1f}%, {difference(change, interval)} points"
    low, high = interval or (0, 0)
    if high < 0:
        return Finding("good", f"JSA beats {rival.system}: {figures}.")
    if change < 0:
        return Finding(
            "unsure", f"JSA's gain over {rival.system} is within the interval, and may be chance: {figures}."
        )
    subject = "JSA did not help, and is" if rival.system == jsa.baseline else "JSA is"
    return Finding("bad", f"{subject} {'worse' if low > 0 else 'no better'} than {rival.system}: {figures}.")


def rate(value: float | None, interval: Interval | None = None, spec: str = ".1f", unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{spec}}{unit}" + (f" [{interval[0]:{spec}}, {interval[1]:{spec}}]" if interval else "")


def difference(value: float | None, interval: Interval | None = None) -> str:
    return rate(value, interval, "+.1f")


def share(value: float | None, interval: Interval | None = None) -> str:
    return rate(value, interval, "z.0f", "%")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def markdown(experiment: Experiment) -> str:
    """Padded, so that it reads as well in a terminal as rendered."""
    verdicts = "\n".join(f"- {finding.text}" for finding in findings(experiment))
    if not experiment.rows:
        return f"# Results\n\n{verdicts}\n"
    first = next(iter(experiment.headlines.values()))
    title = f"# {first.measure.upper()} (%) on {first.set}: {first.utterances:,} utterances, {first.words:,} words"
    key = [
        f"Brackets are 95% bootstrap intervals ({RESAMPLES:,} resamples of utterances), paired for differences.",
        f"Columns not named for a mode are in mode {first.mode}. Training is each system's own stage.",
    ]
    if first.wrr is not None:
        key.append(f"WRR is the share of the gap from {first.baseline} to oracle that is recovered.")
    return "\n\n".join(filter(None, [title, _table(experiment, first), "\n".join(key), verdicts])) + "\n"


def _table(experiment: Experiment, first: Row) -> str:
    def cells(system: str) -> dict[str, str]:
        line = {"system": system}
        for mode in experiment.modes:
            row = experiment.row(system, mode, first.set)
            line[mode] = rate(row.rate, row.interval if mode == first.mode else None) if row else ""
        row, dev = experiment.headlines.get(system), experiment.row(system, first.mode, "dev")
        line["CER"] = rate(row.cer) if row and row.measure == "wer" else ""
        line["dev"] = rate(dev.rate) if dev and first.set != "dev" else ""
        line[f"vs {first.baseline}"] = difference(row.vs_baseline, row.vs_baseline_interval) if row else ""
        line["WRR"] = share(row.wrr) if row else ""
        line["training"] = duration(experiment.trainings[system].seconds)
        return line

    lines = [cells(system) for system in experiment.trainings]
    names = [name for name in lines[0] if any(line[name] for line in lines)]
    widths = {name: max(3, len(name), *(len(line[name]) for line in lines)) for name in names}
    rule = {name: "-" * (width - 1) + ("-" if name == "system" else ":") for name, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(f"{line[name]:{'<' if name == 'system' else '>'}{widths[name]}}" for name in names) + " |"
        for line in [{name: name for name in names}, rule, *lines]
    )
