"""Models small enough to list, and a way to run real code down every branch of its random choices."""

import math
from collections import Counter, defaultdict

import torch

from jsa_asr.jsa import Chain, visit


class Table:
    """A posterior given by tables of π and q, one for each row. It records the calls that it gets."""

    def __init__(self, target, proposal, head, rows=1):
        self.targets, self.proposals, self.heads = [target] * rows, [proposal] * rows, [head] * rows
        self.calls = defaultdict(list)

    @classmethod
    def join(cls, tables):
        joined = cls({}, {}, [], rows=0)
        for table in tables:
            joined.targets += table.targets
            joined.proposals += table.proposals
            joined.heads += table.heads
        return joined

    def log_target(self, rows, states):
        return self._look_up("log_target", self.targets, rows, states)

    def log_proposal(self, rows, states):
        return self._look_up("log_proposal", self.proposals, rows, states)

    def _look_up(self, name, tables, rows, states):
        pairs = list(zip(rows, states, strict=True))
        self.calls[name].append(pairs)
        return torch.tensor([tables[row].get(state, 0) for row, state in pairs], dtype=torch.float64).log()

    def draw(self, count, rngs):
        return [rng.choices(list(q), list(q.values()), k=count) for q, rng in zip(self.proposals, rngs, strict=True)]

    def head(self):
        self.calls["head"].append(())
        return self.heads


class Branch:
    """Stands in for `random.Random`: follows a script of choices, and notes each branch that it passes by."""

    def __init__(self, script, untaken):
        self.script, self.untaken, self.taken, self.probability = script, untaken, [], 1.0

    def _pick(self, weights):
        if len(self.taken) < len(self.script):
            index = self.script[len(self.taken)]
        else:
            index, *others = (i for i, weight in enumerate(weights) if weight > 0)
            self.untaken += [[*self.taken, other] for other in others]
        self.taken.append(index)
        self.probability *= weights[index] / sum(weights)
        return index

    def choices(self, population, weights, k=1):
        return [population[self._pick(weights)] for _ in range(k)]

    def choice(self, population):
        return population[self._pick([1] * len(population))]

    def random(self):
        return self  # a uniform number that is decided only when it is compared

    def __lt__(self, threshold):
        return self._pick([threshold, 1 - threshold]) == 0


def distribution(run):
    """The exact law of `run(rng)`."""
    law, scripts = Counter(), [[]]
    while scripts:
        rng = Branch(scripts.pop(), scripts)
        outcome = run(rng)
        law[outcome] += rng.probability
    assert math.isclose(law.total(), 1)
    return law


def successors(table, kernels, chain, sample=0):
    return distribution(lambda rng: visit(table, [chain], kernels, [rng], sample + 1).samples[0][sample])


def invariance_error(table, kernels, sample=0, stored=Chain):
    """Σ|πP - π|, where P leads from the chain `stored(h)` to one of the visit's samples."""
    target = table.targets[0]
    total = sum(target.values())
    error = Counter({state: -weight / total for state, weight in target.items()})
    for state, weight in target.items():
        for successor, probability in successors(table, kernels, stored(state), sample).items():
            error[successor] += probability * weight / total
    return sum(map(abs, error.values()))
