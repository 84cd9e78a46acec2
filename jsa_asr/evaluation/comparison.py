"""Systems side by side: each one's error rates and its distance from the baselines, with intervals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jsa_asr.evaluation.bootstrap import Estimate, Interval, error_rates, recovered
from jsa_asr.evaluation.score_files import MEASURES, Scored


class Decode(NamedTuple):
    system: str
    mode: str
    set: str


@dataclass(frozen=True)
class Row:
    """A row of results.json. Rates are in percent, differences in points, and intervals are 95%."""

    system: str
    mode: str
    set: str
    wer: float
    cer: float
    train_seconds: float
    utterances: int
    words: int
    wer_interval: Interval | None
    cer_interval: Interval | None
    measure: str  # "wer", or "cer" where words have no spaces: what the fields below are taken on
    baseline: str | None
    vs_baseline: float | None  # this system minus that one, in the same mode and set: negative is better
    vs_baseline_interval: Interval | None
    vs_pseudo_label: float | None
    vs_pseudo_label_interval: Interval | None
    wrr: float | None  # the share of the gap from baseline to oracle that this system closes
    wrr_interval: Interval | None

    @property
    def rate(self) -> float:
        return self.wer if self.measure == "wer" else self.cer

    @property
    def interval(self) -> Interval | None:
        return self.wer_interval if self.measure == "wer" else self.cer_interval


def compare(decodes: Mapping[Decode, Scored], train_seconds: Mapping[str, float]) -> list[Row]:
    """A row for each decode, set by set."""
    baseline = next((name for name in ("supervised", "pretrained") if name in train_seconds), None)
    rows: list[Row] = []
    for name in dict.fromkeys(decode.set for decode in decodes):
        rows += _compare_set({d: scored for d, scored in decodes.items() if d.set == name}, train_seconds, baseline)
    return rows


def _compare_set(
    decodes: Mapping[Decode, Scored], train_seconds: Mapping[str, float], baseline: str | None
) -> Iterator[Row]:
    counts = {(decode, unit): scored.counts[unit] for decode, scored in decodes.items() for unit in MEASURES}
    errors, lengths = np.stack([(c.errors, c.lengths) for c in counts.values()], axis=1)
    rates = dict(zip(counts, error_rates(errors, lengths), strict=True))
    for decode, scored in decodes.items():
        unit = scored.references.unit
        rate = rates[decode, unit]
        peers = {d.system: rates[d, unit] for d in decodes if d.mode == decode.mode}
        differences: dict[str | None, Estimate] = {s: rate - peer for s, peer in peers.items() if s != decode.system}
        wrr = recovered(rate, peers[baseline], peers["oracle"]) if baseline in peers and "oracle" in peers else None
        yield Row(
            **decode._asdict(),
            wer=round(rates[decode, "word"].value, 4),
            cer=round(rates[decode, "char"].value, 4),
            train_seconds=train_seconds[decode.system],
            utterances=len(scored.hypotheses),
            words=int(scored.counts["word"].lengths.sum()),
            wer_interval=_interval(rates[decode, "word"]),
            cer_interval=_interval(rates[decode, "char"]),
            measure=MEASURES[unit].lower(),
            baseline=baseline,
            vs_baseline=_value(differences.get(baseline)),
            vs_baseline_interval=_interval(differences.get(baseline)),
            vs_pseudo_label=_value(differences.get("pseudo_label")),
            vs_pseudo_label_interval=_interval(differences.get("pseudo_label")),
            wrr=_value(wrr),
            wrr_interval=_interval(wrr),
        )


def _value(estimate: Estimate | None) -> float | None:
    return round(estimate.value, 4) if estimate else None


def _interval(estimate: Estimate | None) -> Interval | None:
    interval = estimate.interval() if estimate else None
    return (round(interval[0], 4), round(interval[1], 4)) if interval else None
