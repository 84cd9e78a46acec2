"""What a search returns."""

from typing import NamedTuple


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    score: float  # the recogniser's log-probability over the paths kept, plus the weighted n-gram and bonuses
