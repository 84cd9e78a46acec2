"""What is measured and tuned on dev between epochs."""

from collections.abc import Callable
from dataclasses import dataclass

from jsa_asr.decoding.candidates import proposal_lists
from jsa_asr.decoding.config import SearchConfig, Tuning
from jsa_asr.decoding.dev import DevSet
from jsa_asr.decoding.fitting import Errors, best_of
from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.rank import Lists
from jsa_asr.decoding.tuning import fit, tune_search
from jsa_asr.experts.system import BACKBONE, System
from jsa_asr.training.progress import Progress

type Validation = Callable[[Progress], tuple[Tuning, Errors]]


@dataclass(frozen=True)
class Validator:
    """Each method is a `Validation`."""

    dev: DevSet
    system: System
    config: SearchConfig

    def by_search(self, state: Progress) -> tuple[Tuning, Errors]:
        """For stage 2's proposal, before there are other experts. The first validation has far to climb."""
        searches = self.config.searches if state.best or state.weights.joint else 3 * self.config.searches - 2
        search, errors = tune_search(
            self.dev, self.system, state.weights.search, self.config, searches, first_move=3 * len(state.log)
        )
        return state.weights.model_copy(update={"search": search}), errors

    def jointly(self, state: Progress, refit_target: bool = False) -> tuple[Tuning, Errors]:
        """Mode `joint`. Where the backbone takes part, on the lists that it has already scored."""
        tuning, _ = self.by_search(state)

        def propose(panel: Panel) -> Lists:
            if panel.stored:
                return list(map(list, panel.stored))
            return proposal_lists(panel, tuning.search, tuning.joint, self.config, self.config.nbest)

        lists = self.dev.scored(self.dev.panels(self.system), propose, tuning.joint)
        joint, target = fit(lists, tuning.joint), fit(lists, tuning.target) if refit_target else tuning.target
        return Tuning(search=tuning.search, joint=joint, target=target), best_of(lists, joint)

    def by_backbone(self, state: Progress) -> tuple[Tuning, Errors]:
        """For fine-tuning: the backbone alone."""
        panels = self.dev.panels(self.system)
        return state.weights, self.dev.errors(panels, lambda panel: panel.proposer(BACKBONE).greedy(rough=True))
