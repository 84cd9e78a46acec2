"""What is measured and fitted on dev between epochs."""

from collections.abc import Mapping

from jsa_asr.evaluation.log_linear import fit_weights
from jsa_asr.evaluation.tuning import DevSet, Outcome
from jsa_asr.models.bundle import Models
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.training.config import TargetConfig
from jsa_asr.training.posterior import Target

# With no dev set: the prior as it is, and the small acoustic scale of any HMM system.
_CAUTIOUS = {"prior": 0.5, "channel": 0.015, "length": 0.5, "anchor": 1.0}


def cautious_target(config: TargetConfig) -> dict[str, float]:
    return {name: _CAUTIOUS[name] if weight is None else weight for name, weight in config}


def fit_target(
    dev: DevSet, outcome: Outcome, models: Models, anchor: Proposal | None, config: TargetConfig
) -> Mapping[str, float]:
    """The weights under which each dev n-best list's lowest-error candidate is likeliest."""
    given = {name: weight for name, weight in config if anchor or name != "anchor"}
    if None not in given.values():
        return dict(config)
    lists = dev.scored_lists(
        models, outcome, lambda found: Target(models, anchor, found.batch).terms(found.rows, found.states)
    )
    return {"anchor": 0.0} | fit_weights(lists, given, positive=("prior", "channel", "anchor"))
