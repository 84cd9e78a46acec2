"""What is measured and fitted on dev between epochs."""

import torch

from jsa_asr.evaluation.candidates import Candidates
from jsa_asr.evaluation.log_linear import fit_weights
from jsa_asr.evaluation.tuning import DevSet, Outcome
from jsa_asr.models.bundle import Models
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.training.config import LoopConfig, TargetConfig

# For when dev is absent or says little: near what dev sets have chosen, but leaning more on the anchor.
_CAUTIOUS = {"prior": 0.4, "channel": 0.006, "length": 0.5, "anchor": 0.25}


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
    return {"anchor": 0.0} | fit_weights(
        dev.scored_lists(models, found, terms), given, _CAUTIOUS, ("prior", "channel", "anchor")
    )
