"""What is measured and fitted on dev between epochs."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch

from jsa_asr.evaluation.candidates import Candidates
from jsa_asr.evaluation.log_linear import ScoredList, fit_weights
from jsa_asr.evaluation.tuning import DevSet, Outcome
from jsa_asr.models.bundle import Models
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.training.config import LoopConfig, TargetConfig

# For when dev is absent or says little: near what dev sets have chosen, but leaning more on the anchor.
_CAUTIOUS = {"prior": 0.4, "channel": 0.006, "length": 0.5, "anchor": 0.25}
_LEAST_ANCHOR = 0.15  # the search has already chosen a list by the anchor, so a fit on lists can underrate it


def cautious_target(config: TargetConfig) -> dict[str, float]:
    return {name: _CAUTIOUS[name] if weight is None else weight for name, weight in config}


@torch.no_grad()
def fit_target(
    dev: DevSet, outcome: Outcome, models: Models, anchor: Proposal | None, target: TargetConfig, config: LoopConfig
) -> dict[str, float]:
    """The weights under which each dev n-best list's lowest-error candidate is likeliest."""
    given = {name: weight for name, weight in target if anchor or name != "anchor"}
    if None not in given.values():
        return dict(target)
    with dev.device.autocast():
        found = [
            Candidates.search(models, c.batch, c.encoded, c.weights, config.beam, config.nbest, config.piece_frames)
            if models.proposal.frame_posteriors(c.encoded)
            else c
            for c in outcome.candidates
        ]
        terms = [candidates.terms(models, given, anchor) for candidates in found]
    return {"anchor": 0.0} | fit_proportions(dev.scored_lists(models, found, terms), given)


def fit_proportions(lists: Sequence[ScoredList], given: Mapping[str, float | None]) -> dict[str, float]:
    """A weight given to the anchor alone sets the unit. Held in the fit, its overconfidence would skew the others."""
    fit = partial(fit_weights, lists, expected=_CAUTIOUS, positive=("prior", "channel", "anchor"))
    if (unit := given.get("anchor")) and list(given.values()).count(None) == len(given) - 1:
        free = fit(dict.fromkeys(given))
        if free["anchor"] < _LEAST_ANCHOR:
            free = fit(dict.fromkeys(given) | {"anchor": _LEAST_ANCHOR})
        return {name: weight / free["anchor"] * unit for name, weight in free.items()}
    return fit(given)
