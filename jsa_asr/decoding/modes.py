"""The decoding modes: `greedy`, `lm` (one recogniser's search with the n-gram) and `joint` (every expert)."""

from jsa_asr.decoding.candidates import SEARCH, backbone_lists, joint_lists, searched
from jsa_asr.decoding.config import Mode, SearchConfig, Tuning
from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.rank import Lists
from jsa_asr.experts.system import BACKBONE
from jsa_asr.weights import Weights


def lm_lists(panel: Panel, search: Weights, config: SearchConfig) -> Lists:
    if panel.system.leader == BACKBONE:
        return backbone_lists(panel, config)
    return searched(panel, panel.system.leader, search, config.beam, config.nbest)


def nbest(panel: Panel, mode: Mode, tuning: Tuning, config: SearchConfig) -> list[dict[str, float]]:
    """Each utterance's candidates with their totals, best first. Mode `greedy` has those of `lm`."""
    if mode == "joint" and tuning.joint:
        return joint_lists(panel, tuning.search, tuning.joint, config)
    lists = lm_lists(panel, tuning.search, config)
    # The search's own scores only rank, and are too sharp to be a posterior until the n-gram counts once.
    own = {SEARCH: 1 / max(1, tuning.search["ngram"])} if SEARCH in panel.known else {}
    return panel.ranked(lists, tuning.lm or own)


def decode(panel: Panel, mode: Mode, tuning: Tuning, config: SearchConfig, rough: bool = False) -> list[str]:
    if mode == "greedy":
        return panel.proposer(panel.system.leader).greedy(rough)
    return [next(iter(own)) for own in nbest(panel, mode, tuning, config)]
