"""The real kernels' transition probabilities, found by enumerating their random choices."""

import math
import random
from itertools import product

import pytest
from jsa.enumerable import Table, invariance_error, successors

from jsa_asr.jsa import Chain, Delayed, HardEm, HeadState, HeadTail, Mis, Span, Top, kernels, span
from jsa_asr.jsa.walkers import Walker

EXACT, WRONG = 1e-12, 1e-3
TARGET = {(): 0.7, (1,): 3.0, (2,): 1.1, (1, 1): 2.0}
PROPOSAL = {(): 0.3, (1,): 0.1, (2,): 0.35, (1, 1): 0.05, (9,): 0.2}  # (9,) is invalid
HEADS = {"head": [(1,), (2,)], "no head": [], "repeats and invalid": [(1, 1), (9,), (1,), (1, 1)]}


def strings(alphabet, longest, head):
    """Random weights on all short strings. Those that are longer are invalid."""
    rng = random.Random(0)
    states = [state for size in range(longest + 1) for state in product(alphabet, repeat=size)]
    return Table({state: rng.expovariate(1) for state in states}, {}, head)


# The swaps 1 ↔ 11 and 11 ↔ 22 overlap themselves, and several places give one result.
TOKENS = strings((1, 2), 4, [(1, 1), (1, 1, 1), (2, 2), (1, 2), (1, 1, 1)])
WORDS = strings((0, 1, 2), 4, [(1, 0, 2), (1, 0, 1, 1), (1, 2), (1, 0, 0, 2), (1,)])


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
@pytest.mark.parametrize(
    "composition",
    [
        [Mis(1)],
        [Mis(2)],
        [HeadTail(1)],
        [HeadTail(2)],
        [HeadTail(3)],
        [HeadTail(1, steps=2)],
        [HeadTail(2), Span(1)],
        [Span(2), Mis(1)],
        [Mis(1), HeadTail(1)],
    ],
    ids=str,
)
def test_exact_kernels_leave_the_target_invariant(composition, head):
    assert invariance_error(Table(TARGET, PROPOSAL, head), composition) < EXACT


def test_several_steps_with_several_slots_are_exact():
    table = Table({(): 1.0, (1,): 3.0, (2,): 2.0}, {(): 0.6, (1,): 0.3, (2,): 0.1}, [(1,)])
    assert invariance_error(table, [HeadTail(2, steps=2)]) < EXACT


@pytest.mark.parametrize("composition", [[Mis(2)], [HeadTail(2)], [HeadTail(1), Span(1)]], ids=str)
def test_further_samples_follow_the_target_too(composition):
    assert invariance_error(Table(TARGET, PROPOSAL, HEADS["head"]), composition, sample=1) < EXACT


@pytest.mark.parametrize(("table", "kernel"), [(TOKENS, Span(1)), (TOKENS, Span(2)), (WORDS, Span(2, separator=0))])
def test_span_is_exact_and_moves(table, kernel):
    assert invariance_error(table, [kernel]) < EXACT
    assert len(successors(table, [kernel], Chain(table.heads[0][0]))) > 3


@pytest.mark.parametrize("kernel", [Mis(1), HeadTail(2)], ids=str)
def test_one_visit_reaches_every_state(kernel):
    assert set(successors(Table(TARGET, PROPOSAL, HEADS["head"]), [kernel], Chain((1,)))) == set(TARGET)


@pytest.mark.parametrize("kernel", [HeadState(), HardEm(), Top()], ids=str)
def test_the_inexact_kernels_are_inexact(kernel):
    assert invariance_error(Table(TARGET, PROPOSAL, HEADS["head"]), [kernel]) > 0.1


@pytest.mark.parametrize("kernel", [Mis(1), HeadTail(2)], ids=str)
def test_a_weight_without_q_fails(kernel, monkeypatch):
    monkeypatch.setattr(Walker, "log_weight", lambda walker, state: walker.log_target[state])
    assert invariance_error(Table(TARGET, PROPOSAL, HEADS["head"]), [kernel]) > WRONG


def test_a_tail_weight_without_its_count_fails():
    class Undivided(HeadTail):
        def _tail_weights(self, walker, head, tail):
            return [w + math.log(len(tail)) for w in super()._tail_weights(walker, head, tail)]

    assert invariance_error(Table(TARGET, PROPOSAL, HEADS["head"]), [Undivided(2)]) > WRONG


def test_a_tail_that_leaves_out_the_stored_state_fails(monkeypatch):
    monkeypatch.setattr(kernels, "_seat", lambda state, head, draws: draws)
    monkeypatch.setattr(Walker, "restart_unless_possible", lambda walker, score: None)
    assert invariance_error(Table(TARGET, PROPOSAL, HEADS["head"]), [HeadTail(2)]) > WRONG


def test_span_fails_if_it_misses_occurrences(monkeypatch):
    every = span.occurrences
    monkeypatch.setattr(span, "occurrences", lambda phrase, units: every(phrase, units)[:1])
    assert invariance_error(TOKENS, [Span(1)]) > WRONG


def written_under_other_parameters(state):
    return Chain(state, log_target=-3.0 * len(state), visits=1, log_head=2.0)


@pytest.mark.parametrize("kernel", [Mis(1), HeadTail(2), Span(1)], ids=str)
def test_a_stored_score_is_never_reused(kernel):
    table = Table(TARGET, PROPOSAL, HEADS["head"])
    assert invariance_error(table, [kernel], stored=written_under_other_parameters) < EXACT


@pytest.mark.parametrize("kernel", [Mis(1), HeadTail(2), Span(1)], ids=str)
def test_reusing_a_stored_score_would_fail(kernel):
    class Reuse:
        def move(self, walkers):
            for walker in walkers:
                walker.log_target[walker.state] = written_under_other_parameters(walker.state).log_target

    assert invariance_error(Table(TARGET, PROPOSAL, HEADS["head"]), [Reuse(), kernel]) > WRONG


@pytest.mark.parametrize("kernel", [Mis(1), HeadTail(2), Span(1), HeadState()], ids=str)
def test_a_new_chain_starts_in_the_head_drawn_by_the_target(kernel):
    table = Table(TARGET, PROPOSAL, [(1,), (2,)])
    first, second = (successors(table, [kernel], Chain(state)) for state in table.heads[0])
    expected = {state: (3.0 * first[state] + 1.1 * second[state]) / 4.1 for state in first | second}
    assert dict(successors(table, [kernel], Chain())) == pytest.approx(expected, abs=EXACT)


CORRECTION = {(): 4.0, (1,): 0.2, (2,): 1.5, (1, 1): 0.7}


def delayed_error(kernel, head, correction=CORRECTION):
    """The kernel sees the target without the correction, and the whole must be left invariant."""
    rough = Table({state: weight / CORRECTION[state] for state, weight in TARGET.items()}, PROPOSAL, head)
    delayed = Delayed(kernel, Table(correction, {}, []).log_target)
    reached = {state: successors(rough, [delayed], Chain(state)) for state in TARGET}
    return sum(abs(sum(TARGET[h] * reached[h][state] for h in TARGET) - TARGET[state]) for state in TARGET)


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
@pytest.mark.parametrize("kernel", [Mis(1), Mis(2), HeadTail(1), HeadTail(2), HeadTail(1, steps=2), Span(2)], ids=str)
def test_delayed_acceptance_is_exact(kernel, head):
    assert delayed_error(kernel, head) < EXACT


def test_delayed_acceptance_fails_without_its_correction():
    assert delayed_error(HeadTail(2), HEADS["head"], dict.fromkeys(TARGET, 1.0)) > WRONG
