"""What a search returns."""

from typing import NamedTuple


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    acoustic: float  # the recogniser's log-probability, over the paths that the search kept
    lm: float  # the n-gram's log-probability, unweighted, with the end of the sentence
