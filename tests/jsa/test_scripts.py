"""The example and the benchmarks, run small."""

import runpy
from itertools import product
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    with torch.random.fork_rng():
        yield lambda path: runpy.run_path(str(ROOT / path))


def table(output):
    rows = [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")]
    return {name: cells for name, *cells in rows}


def test_the_example_breaks_the_cipher(load):
    assert load("examples/decipher.py")["main"](examples=500, epochs=20, seed=0) > 0.6  # chance is under 0.1


def test_the_toy_posterior_equals_enumeration(load):
    toy = load("benchmarks/toy.py")
    posterior = toy["Copies"](toy["Utterances"].random(1, length=3), copies=4000)
    states = list(product(range(8), repeat=3))
    log_target = posterior.log_target([0] * len(states), states)
    marginals = torch.einsum("s,stv->tv", log_target.softmax(0), torch.eye(8)[torch.tensor(states)])
    assert_close(posterior.prior.log_likelihood(posterior.evidence)[0], log_target.logsumexp(0))
    assert_close(posterior.prior.marginals(posterior.evidence)[0], marginals)
    assert posterior.distance(posterior.exact_states()) < 0.02


def test_likelihood_benchmark(load, capsys):
    load("benchmarks/likelihood.py")["main"](examples=100, starts=1, epochs=10, learning_rate=0.2)
    rows = table(capsys.readouterr().out)
    assert float(rows["Random start"][0]) < float(rows["JSA, `HeadTail(2)`"][0]) < float(rows["Exact EM"][0])


def test_mixing_benchmark(load, capsys):
    load("benchmarks/mixing.py")["main"](lengths=[8], utterances=2, chains=50, budget=60, levels=[0.1])
    rows = table(capsys.readouterr().out)
    assert float(rows["`HeadTail(2)`"][2]) < float(rows["`HardEm()`"][2])


def test_moving_target_benchmark(load, capsys):
    load("benchmarks/moving_target.py")["main"](steps=[0, 0.1], length=8, utterances=2, chains=10, visits=3)
    still, moving = map(float, table(capsys.readouterr().out)["`drift` of `HeadTail(2)`, nats"])
    assert still == 0 < moving
