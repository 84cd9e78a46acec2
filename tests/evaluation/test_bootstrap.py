import tracemalloc

import numpy as np
import pytest

from jsa_asr.evaluation.bootstrap import error_rates, recovered


def rates(*errors):
    return error_rates(np.array(errors), np.full(np.shape(errors), 10))


def test_the_interval_matches_the_normal_approximation_and_repeats():
    errors = np.random.default_rng(0).binomial(10, 0.3, size=1500)
    (rate,) = rates(errors)
    mean, half_width = 10 * errors.mean(), 1.96 * 10 * errors.std() / np.sqrt(len(errors))
    assert rate.value == pytest.approx(mean)
    assert rate.interval() == pytest.approx((mean - half_width, mean + half_width), abs=0.1 * half_width)
    assert rates(errors)[0].interval() == rate.interval()


def test_resamples_pool_their_errors():
    (rate,) = error_rates(np.array([[1, 0]]), np.array([[1, 9]]))
    assert set(rate.resampled) == {0, 10, 100}


def test_recovery_needs_a_gap_and_its_interval_a_reliable_one():
    baseline, system, oracle = rates([5, 5, 5, 5], [5, 5, 5, 4], [7, 2, 6, 3])
    assert recovered(system, oracle, baseline) is None
    share = recovered(system, baseline, oracle)
    assert (share.value, share.interval()) == (50, None)


def test_memory_does_not_grow_with_resamples_times_utterances():
    tracemalloc.start()
    rates(np.ones(10_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # all the draws at once would take 160 MB
