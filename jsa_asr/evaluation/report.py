"""report.html: one file, with no script and nothing to fetch."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import jinja2
import numpy as np

from jsa_asr.evaluation import summary
from jsa_asr.evaluation.bootstrap import RESAMPLES
from jsa_asr.evaluation.charts import Axis, Chart, chart
from jsa_asr.evaluation.comparison import Decode, Row
from jsa_asr.evaluation.details import edit_kind
from jsa_asr.evaluation.experiment import Experiment
from jsa_asr.evaluation.scoring import Alignment, align

WORST_SHOWN = 15
ALIGNED_SHOWN = 200  # of an utterance, which may be a whole recording

# The key in log.jsonl, the title, and how to read it.
_CURVES = [
    ("dev_wer", "Dev WER (%)", "Should fall. Epoch 0 is the starting model; a ring marks the best epoch."),
    ("dev_cer", "Dev CER (%)", "Steadier than WER on a small dev set."),
    (
        "proposal_loss",
        "Proposal loss",
        "How well the recogniser fits its targets. Falling while dev rises is overfitting.",
    ),
    ("channel_loss", "Channel loss", "How well the text explains the speech. Lower is better."),
]
_DIAGNOSTICS = [
    ("acceptance", "Acceptance", "The share of moves accepted. Near 0, the chains stand still."),
    ("changed", "Latents changed", "The share rewritten in the epoch. It should fall, but not to 0."),
    ("stuck", "Stuck chains", "The share held in a state that the proposal finds unlikely. Keep it small."),
    ("ess", "Effective sample size", "How many candidates share the weight. At 1, sampling is just picking the best."),
    ("tail_mass", "Tail mass", "The weight outside the n-best list. If large, the search misses good transcripts."),
    ("drift", "Drift", "How far a stored state's weight moved between visits. It should fall as training settles."),
    ("objective", "Objective", "The estimate of what JSA maximises. It should rise, then level off."),
    ("restarted", "Restarted chains", "The stored state could not be scored. Expect almost none."),
    ("skipped", "Skipped utterances", "No candidate had any weight. Expect almost none; check their audio."),
    ("empty", "Empty latents", "Right for silence. A rise means that the model is collapsing."),
    ("looping", "Looping latents", "A phrase repeats over and over. Expect almost none."),
]


@dataclass(frozen=True)
class WorstUtterance:
    id: str
    errors: int
    length: int
    alignment: Alignment


def render_report(experiment: Experiment) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    headlines = list(experiment.headlines.values())
    shipped = experiment.shipped
    return environment.get_template("report.html").render(
        experiment=experiment,
        summary=summary,
        edit_kind=edit_kind,
        resamples=RESAMPLES,
        aligned_shown=ALIGNED_SHOWN,
        headlines=headlines,
        axis=Axis.covering(end for row in headlines for end in (row.rate, *(row.interval or ()))) if shipped else None,
        shipped=shipped,
        # Pretraining starts from nothing: on the same axes it would flatten every curve that starts where it ends.
        pretraining_curves=_charts(experiment, _CURVES, experiment.trainings.keys() & {"supervised"}),
        curves=_charts(experiment, _CURVES, experiment.trainings.keys() - {"supervised"}),
        diagnostics=_charts(experiment, _DIAGNOSTICS, experiment.trainings.keys()),
        worst=_worst(experiment, shipped) if shipped else [],
    )


def _charts(experiment: Experiment, subjects: Sequence[tuple[str, str, str]], systems: Set[str]) -> dict[str, Chart]:
    logs = {system: training.log for system, training in experiment.trainings.items() if system in systems}
    return {
        key: drawn
        for key, title, aid in subjects
        if (drawn := chart(title, aid, {name: [(e["epoch"], e.get(key)) for e in log] for name, log in logs.items()}))
    }


def _worst(experiment: Experiment, row: Row) -> list[WorstUtterance]:
    """By the number of errors: by rate, the list would hold only one-word utterances."""
    scored = experiment.decodes[Decode(row.system, row.mode, row.set)]
    references, errors = scored.references, scored.leading.errors
    worst = [i for i in np.argsort(-errors, kind="stable")[:WORST_SHOWN] if errors[i]]
    alignments = align([references.texts[i] for i in worst], [scored.hypotheses[i] for i in worst], references.unit)
    return [
        WorstUtterance(references.ids[i], int(errors[i]), int(scored.leading.lengths[i]), alignment)
        for i, alignment in zip(worst, alignments, strict=True)
    ]
