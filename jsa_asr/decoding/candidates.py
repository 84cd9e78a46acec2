"""Where candidates come from: each proposer's n-best list, and the swaps of phrases among them."""

from jsa_asr.decoding.config import SearchConfig
from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.rank import Lists, united
from jsa_asr.decoding.segments import best_joins
from jsa_asr.decoding.swaps import Swaps
from jsa_asr.experts.system import BACKBONE
from jsa_asr.weights import Weights

SEARCH = "search"  # among the weights of mode lm: the score that the search gave
# Not tuned, so that one list serves every system. The ranking corrects them.
_BACKBONE_SEARCH = {"ngram": 0.3, "length": 0.4}


def searched(panel: Panel, name: str, search: Weights, beam: int, nbest: int) -> Lists:
    """One proposer's n-best lists, in the order of its search."""
    proposer, known = panel.proposer(name), panel.known[SEARCH]
    for row, (whole,) in enumerate(proposer.search(panel.system.ngram, search, beam, nbest)):
        known[row] = {}
        for hypothesis in whole.hypotheses:
            known[row].setdefault(proposer.text(hypothesis.tokens), hypothesis.score)
    return list(map(list, known))


def backbone_lists(panel: Panel, config: SearchConfig) -> Lists:
    if panel.stored:
        return list(map(list, panel.stored))
    beam = panel.system.config.recogniser.beam
    beam, nbest = (beam, 2 * beam) if panel.costly([BACKBONE]) else (config.beam, config.nbest)
    return searched(panel, BACKBONE, _BACKBONE_SEARCH, beam, nbest)


def proposal_lists(panel: Panel, search: Weights, weights: Weights, config: SearchConfig, count: int) -> Lists:
    """The proposal lists each segment, and the experts choose among the ways to join them."""
    proposer = panel.proposer(panel.system.config.proposal.search)
    segments = proposer.search(panel.system.ngram, search, config.beam, config.nbest, config.segment_frames)
    return best_joins(panel, segments, weights, count)


def joint_lists(panel: Panel, search: Weights, weights: Weights, config: SearchConfig) -> list[dict[str, float]]:
    """All candidates that every expert has scored, with their totals, best first."""

    def ranked(lists: Lists) -> list[dict[str, float]]:
        return panel.ranked(panel.shortlisted(lists, weights, config.shortlist), weights)

    sources = []
    if BACKBONE in weights:
        sources.append(backbone_lists(panel, config))
        panel.scores(sources[0], [BACKBONE])
    if panel.system.heads:
        sources.append(proposal_lists(panel, search, weights, config, config.nbest))
    everything = united(*sources)
    best = ranked(everything)
    swaps = list(map(Swaps, united(best, everything)))
    best = ranked(united(best, (own.singles for own in swaps)))
    return ranked(united(best, map(Swaps.combined, swaps, best, strict=True)))
