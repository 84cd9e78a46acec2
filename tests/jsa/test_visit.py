import dataclasses
import math
import random
from itertools import product

import pytest
from jsa.enumerable import Table, distribution

from jsa_asr.jsa import Chain, HardEm, HeadState, HeadTail, Mis, Span, Tally, Top, visit

A, B, C, INVALID = (1,), (2,), (3,), (9,)
COMPOSITIONS = [[Mis(3)], [HeadTail(2, steps=2)], [HeadTail(2), Span(4)], [HeadState()], [HardEm()], [Top()]]


def random_table(seed):
    rng = random.Random(seed)
    states = list(product((1, 2, 3), repeat=3))
    target = {state: rng.expovariate(1) for state in states[2:]}
    return Table(target, {state: 1 / len(states) for state in states}, rng.sample(states, seed % 5))


def visit_one(table, kernel, chain=None, samples=1):
    return visit(table, [chain or Chain()], [kernel], [random.Random(0)], samples)


@pytest.mark.parametrize("kernels", COMPOSITIONS, ids=str)
def test_an_example_does_not_depend_on_its_batch(kernels):
    def run(seeds):
        table, rngs = Table.join(map(random_table, seeds)), [random.Random(seed) for seed in seeds]
        chains = [Chain((3, 3, 3) if seed % 2 else None) for seed in seeds]
        for _ in range(5):
            result = visit(table, chains, kernels, rngs, samples=3)
            chains = result.chains
        return result

    together, alone = run(range(10)), [run([seed]) for seed in range(10)]
    assert together.chains == [result.chains[0] for result in alone]
    assert together.samples == [result.samples[0] for result in alone]
    summed = sum((result.tally for result in alone), Tally())
    assert Tally(**dataclasses.asdict(summed)).summary() == pytest.approx(together.tally.summary())


@pytest.mark.parametrize(
    ("kernels", "target_calls", "proposal_calls"),
    [([Mis(20)], 1, 1), ([HeadTail(3, 5)], 1, 1), ([HeadTail(2), Span(6)], 7, 1), ([HardEm()], 1, 0), ([Top()], 0, 0)],
    ids=str,
)
def test_scoring_is_batched_and_never_repeated(kernels, target_calls, proposal_calls):
    table = Table.join(map(random_table, range(10)))
    visit(table, [Chain(), Chain((3, 3, 3))] * 5, kernels, [random.Random(seed) for seed in range(10)])
    assert len(table.calls["head"]) == 1
    for name, most in (("log_target", target_calls), ("log_proposal", proposal_calls)):
        scored = [pair for call in table.calls[name] for pair in call]
        assert len(table.calls[name]) <= most
        assert len(scored) == len(set(scored))


def test_q_scores_only_valid_states_outside_the_head():
    table = Table({A: 1, B: 1}, {A: 0.4, B: 0.3, INVALID: 0.3}, [A])
    visit_one(table, HeadTail(30), Chain(A))
    assert table.calls["log_proposal"] == [[(0, B)]]


def test_mis_does_not_search_once_its_chains_have_started():
    table = Table({(): 1}, {(): 1}, [A])
    assert visit_one(table, Mis(), Chain(())).chains[0].state == ()
    assert not table.calls["head"]


@pytest.mark.parametrize("kernel", [Mis(), HeadTail()], ids=str)
def test_without_a_head_a_chain_starts_from_the_draws(kernel):
    result = visit_one(Table({(): 1}, {(): 1}, []), kernel, samples=2)
    assert result.samples == [[(), ()]]
    assert (result.tally.restarted, result.tally.skipped) == (0, 0)


@pytest.mark.parametrize("kernel", [Mis(), HeadTail()], ids=str)
@pytest.mark.parametrize("stored", [B, INVALID], ids=["q is 0", "target is 0"])
def test_an_impossible_stored_state_restarts(kernel, stored):
    result = visit_one(Table({A: 1, B: 100}, {A: 1}, [A]), kernel, Chain(stored, stays=5))
    assert (result.chains[0].state, result.chains[0].stays, result.tally.restarted) == (A, 0, 1)


def test_a_head_member_needs_no_support_from_q():
    result = visit_one(Table({B: 1}, {INVALID: 1}, [B]), HeadTail(), Chain(B))
    assert (result.samples, result.tally.restarted) == ([[B]], 0)


@pytest.mark.parametrize("kernel", [Mis(2), HeadTail(), Span(), HeadState(), HardEm()], ids=str)
def test_a_chain_with_no_valid_candidate_is_skipped(kernel):
    result = visit_one(Table({}, {INVALID: 1}, [B]), kernel, Chain(A, visits=4), samples=2)
    assert (result.chains, result.samples) == ([Chain(visits=5)], [[]])
    assert result.tally.summary()["skipped"] == 1


def test_hard_em_follows_the_target_and_top_the_search():
    table = Table({A: 1, B: 2, C: 9}, {}, [INVALID, A, B])
    assert visit_one(table, HardEm(), Chain(C), samples=2).samples == [[B, B]]
    assert visit_one(table, Top(), Chain(C)).samples == [[INVALID]]


def test_a_nan_score_stops_the_visit():
    with pytest.raises(FloatingPointError, match="nan in row 0"):
        visit_one(Table({A: math.nan}, {A: 1}, [A]), HeadTail())


@pytest.mark.parametrize("build", [lambda: Mis(0), lambda: HeadTail(0), lambda: HeadTail(2, 0), lambda: Span(-1)])
def test_counts_must_be_positive(build):
    with pytest.raises(ValueError, match="at least 1"):
        build()


def test_diagnostics_of_a_known_step():
    # Weights: A 3, B 1, and each of the two slots 4/(2·1).
    summary = visit_one(Table({A: 3, B: 1, C: 4}, {C: 1}, [A, B]), HeadTail(2)).tally.summary()
    expected = {"ess": 64 / 18, "tail_mass": 0.5, "objective": math.log(8), "restarted": 0, "skipped": 0}
    assert summary == pytest.approx(expected | dict.fromkeys(["acceptance", "changed", "stuck", "drift"]))


@pytest.mark.parametrize("kernel", [Mis(2), HeadTail(2)], ids=str)
@pytest.mark.parametrize("stored", [A, C])
def test_the_objective_estimates_the_normaliser_without_bias(kernel, stored):
    table = Table({A: 3, B: 1, C: 4}, {A: 0.5, B: 0.4, C: 0.1}, [A])
    law = distribution(lambda rng: visit(table, [Chain(stored)], [kernel], [rng]).tally.objective)
    assert sum(math.exp(objective) * probability for objective, probability in law.items()) == pytest.approx(8)


def test_acceptance_is_the_metropolis_rate():
    table = Table({A: 4, B: 1}, {A: 0.5, B: 0.5}, [])
    law = distribution(lambda rng: visit(table, [Chain(A)], [Mis()], [rng]).tally.summary()["acceptance"])
    assert law[1.0] == pytest.approx(0.5 + 0.5 / 4)


@pytest.mark.parametrize(("target", "drift"), [({A: 10, B: 30}, 0), ({A: 1, B: 1}, math.log(2))])
def test_drift_ignores_a_common_shift(target, drift):
    stored = Chain(A, log_target=math.log(1), log_head=math.log(4))
    assert visit_one(Table(target, {A: 1}, [A, B]), HeadTail(), stored).tally.summary()["drift"] == pytest.approx(drift)


@pytest.mark.parametrize(("head", "stuck"), [([A], [0, 0, 1, 1]), ([A, B], [0, 0, 0, 0])])
def test_only_a_state_that_nothing_offers_counts_as_stuck(head, stuck):
    table, chain, seen = Table({A: 1e-9, B: 1}, {A: 1 - 1e-9, B: 1e-9}, head), Chain(B), []
    for _ in stuck:
        result = visit_one(table, HeadTail(), chain)
        chain = result.chains[0]
        seen.append(result.tally.stuck)
    assert (seen, chain.visits, chain.stays, chain.log_target) == (stuck, 4, 4, 0)
