import numpy as np
import pytest

from jsa_asr.decoding.fitting import ScoredList, fit_weights

TRUE = {"prior": 0.7, "channel": 0.03, "length": -0.5}
VAGUE = dict.fromkeys(TRUE, (0.0, 1.0))


@pytest.fixture(scope="module")
def lists():
    """The best candidate of each list is drawn under TRUE."""
    rng, made = np.random.default_rng(0), []
    for _ in range(3000):
        size = rng.integers(2, 9)
        scores = {name: rng.normal(-1e4, 1 / abs(weight), size) for name, weight in TRUE.items()}
        best = (sum(TRUE[name] * scores[name] for name in TRUE) + rng.gumbel(size=size)).argmax()
        made.append(ScoredList(str(best), list(map(str, range(size))), scores))
    impossible = ScoredList("a", ["a", "b"], {name: np.array([-np.inf, -np.inf]) for name in TRUE})
    return [*made, impossible]


def test_the_weights_that_made_the_lists_are_found(lists):
    assert fit_weights(lists, dict.fromkeys(TRUE), VAGUE) == pytest.approx(TRUE, rel=0.1)


def test_given_weights_stay_and_a_positive_one_stops_at_zero(lists):
    fitted = fit_weights(lists, {"prior": 0.7, "channel": None, "length": None}, VAGUE, positive=["length"])
    assert (fitted["prior"], fitted["length"]) == (0.7, 0) and fitted["channel"] > 0.02


def test_lists_that_say_nothing_leave_the_expected_weights():
    alone = ScoredList("a", ["b"], {name: np.array([-3.0]) for name in TRUE})
    assert fit_weights([alone], dict.fromkeys(TRUE), {name: (TRUE[name], 1) for name in TRUE}) == pytest.approx(TRUE)
