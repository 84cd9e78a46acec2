"""Everything that is chosen on dev: the weights of the search and of each mode, and which experts earn their cost."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from jsa_asr.decoding.candidates import SEARCH, backbone_lists, joint_lists, searched
from jsa_asr.decoding.config import DecodeConfig, SearchConfig, Tuning
from jsa_asr.decoding.dev import DevSet
from jsa_asr.decoding.fitting import Errors, ScoredList, best_of, fit_weights
from jsa_asr.decoding.modes import lm_lists
from jsa_asr.experts.system import BACKBONE, System
from jsa_asr.weights import Weights

# Where a fit starts, and stays if dev says little or there is none: each weight's mean and standard deviation.
_WITHOUT_BACKBONE = {
    "ctc": (0.25, 0.15),
    "attention": (0.0, 0.15),
    "ngram": (0.2, 0.2),
    "prior": (0.25, 0.2),
    "channel": (0.006, 0.01),
    "rarity": (0.2, 0.15),
    "length": (0.6, 0.4),
    "words": (0.0, 0.5),
}
# Beside a backbone the others start low, so that they settle only what it is unsure of.
_WITH_BACKBONE = {
    BACKBONE: (0.4, 0.2),
    "ctc": (0.02, 0.06),
    "attention": (0.0, 0.06),
    "ngram": (0.07, 0.1),
    "prior": (0.03, 0.1),
    "channel": (0.001, 0.003),
    "rarity": (0.05, 0.08),
    "length": (0.35, 0.2),
    "words": (-0.1, 0.25),
}
_OF_LM = {SEARCH: (0.25, 0.25), "ctc": (0.0, 0.2), "attention": (0.0, 0.2), "length": (0.0, 0.5)}
_BONUSES = ("length", "words", "rarity")  # the weights that may be negative


def cautious(names: Iterable[str]) -> dict[str, float]:
    names = list(names)
    return {name: _expected(names)[name][0] for name in names}


def _expected(names: Sequence[str]) -> Mapping[str, tuple[float, float]]:
    return _OF_LM if SEARCH in names else _WITH_BACKBONE if BACKBONE in names else _WITHOUT_BACKBONE


def fit(lists: Sequence[ScoredList], names: Iterable[str], held: Weights | None = None) -> dict[str, float]:
    names = list(names)
    given = {name: (held or {}).get(name) for name in names}
    return fit_weights(lists, given, _expected(names), [name for name in names if name not in _BONUSES])


def scaled(search: Weights, factor: float) -> Weights:
    """The bonuses make up for the n-gram's cost per token, so they grow with its weight."""
    return {name: weight if name == "rarity" else weight * factor for name, weight in search.items()}


def _moved(search: Weights, axis: str, size: float) -> Weights:
    if axis == "ngram":
        return scaled(search, 1.25**size)
    if axis == "rarity":
        return {**search, axis: min(max(search[axis] + 0.4 * size, 0), 2)}
    return {**search, axis: search[axis] + size * (0.5 if axis == "length" else 1.0) * max(search["ngram"], 0.1)}


def tune_search(
    dev: DevSet, system: System, start: Weights, config: SearchConfig, searches: int, first_move: int = 0
) -> tuple[Weights, Errors]:
    """Climb from `start` for `searches` searches of the proposal, with steps that halve when no move helps."""
    panels = dev.panels(system)
    search = partial(searched, name=system.config.proposal.search, beam=config.beam, nbest=1)

    def errors_of(weights: Weights) -> Errors:
        return dev.errors(panels, lambda panel: [first for (first,) in search(panel, search=weights)])

    best, least = start, errors_of(start)
    moves = [(axis, sign) for axis in ("ngram", "rarity", "length", "words") if axis in start for sign in (1, -1)]
    move, size, failures = first_move, 1.0, 0
    for _ in range(searches - 1):
        axis, sign = moves[move % len(moves)]
        if (errors := errors_of(tried := _moved(best, axis, sign * size))).cost < least.cost:
            best, least, failures = tried, errors, 0
        else:
            move, failures = move + 1, failures + 1
            if failures == len(moves):
                size, failures = size / 2, 0
    return best, least


def _gain(better: Errors, worse: Errors) -> float:
    """In standard errors of the paired difference."""
    gains = worse.costs - better.costs
    return float(gains.sum() / max(np.sqrt(len(gains)) * gains.std(), 1))


def choose_experts(
    dev: DevSet, system: System, search: Weights, config: SearchConfig
) -> tuple[list[ScoredList], dict[str, float]]:
    """The weights of mode `joint`, without the experts that do not earn their cost, and the lists that they fit."""
    panels = dev.panels(system)

    def fitted(names: Sequence[str]) -> tuple[list[ScoredList], dict[str, float]]:
        start = cautious(name for name in names if name not in system.spare_heads)
        lists = dev.scored(panels, lambda panel: joint_lists(panel, search, start, config), names)
        lean, full = fit(lists, start), fit(lists, names)
        return lists, full if _gain(best_of(lists, full), best_of(lists, lean)) > 1 else lean

    without = fitted([name for name in system.names if name != BACKBONE])
    if BACKBONE not in system.names:
        return without
    with_it = fitted(system.names)
    alone = dev.errors(panels, lambda panel: [own[0] for own in backbone_lists(panel, config)])
    # A small dev set proves nothing, and the backbone then stays: with it, no system is worse than it is.
    helps, is_worse = _gain(best_of(*with_it), best_of(*without)) > 1, _gain(best_of(*without), alone) > 2
    return with_it if helps or not is_worse else without


def tune_decoding(dev: DevSet, system: System, start: Tuning, config: DecodeConfig) -> Tuning:
    """Stage 4's weights, for the experts of `start.joint`."""
    search = tune_search(dev, system, start.search, config, config.searches)[0] if system.heads else start.search
    panels = dev.panels(system)
    names = [BACKBONE, "ngram", "length"] if system.leader == BACKBONE else [SEARCH, *system.spare_heads, "length"]
    lists = dev.scored(panels, lambda panel: lm_lists(panel, search, config), names)
    lm = fit(lists, names)
    lm = lm if best_of(lists, lm).cost < best_of(lists, {}).cost else {}
    lists = dev.scored(panels, lambda panel: joint_lists(panel, search, start.joint, config), start.joint)
    return Tuning(search=search, lm=lm, joint=fit(lists, start.joint))
