"""A hidden Markov model as a stand-in for speech: too many states to list, and yet an exact posterior.

The prior is a bigram. The proposal scores each position apart and knows no bigram, as CTC does. The head comes from
a beam search over the proposal and the prior, as on speech. T is the length and V the number of symbols.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from jsa_asr.jsa import State

BEAM = 8


def as_tensor(states: Sequence[State]) -> Tensor:
    return torch.frombuffer(bytearray().join(map(bytes, states)), dtype=torch.uint8).view(len(states), -1).long()


def as_states(symbols: Tensor) -> list[list[State]]:
    return [list(map(tuple, row)) for row in symbols.tolist()]


def pick(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """Categorical draws by inverting the distribution function along the last axis."""
    return (probabilities.cumsum(-1)[..., :-1] < uniform[..., None]).sum(-1)


def draw_positions(log_q: Tensor, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
    """Draws from [B,T,V], each example with its own rng."""
    size = count * log_q.shape[1]
    bits = np.frombuffer(b"".join(rng.randbytes(4 * size) for rng in rngs), np.uint32)
    return as_states(pick(log_q.exp()[:, None], torch.from_numpy(bits / 2**32).view(len(rngs), count, -1)))


def sum_positions(scores: Tensor, examples: Sequence[int], symbols: Tensor) -> Tensor:
    return scores[torch.tensor(examples)[:, None], torch.arange(symbols.shape[1]), symbols].sum(-1)


@dataclass(frozen=True)
class Bigram:
    log_next: Tensor  # [V,V]; the first symbol is uniform

    @classmethod
    def random(cls, symbols: int, concentration: float) -> Bigram:
        rows = torch.distributions.Dirichlet(torch.full((symbols, symbols), concentration)).sample()
        return cls((0.98 * rows + 0.02 / symbols).log())

    def score(self, symbols: Tensor) -> Tensor:
        return self.log_next[symbols[:, :-1], symbols[:, 1:]].sum(-1) - np.log(len(self.log_next))

    def _backward(self, evidence: Tensor) -> Tensor:
        """[N,T,V] log p(x from t on | h_t), from the evidence log p(x_t | h_t)."""
        rest = [evidence[:, -1]]
        for frame in reversed(evidence[:, :-1].unbind(1)):
            rest.append(frame + (self.log_next + rest[-1][:, None]).logsumexp(-1))
        return torch.stack(rest[::-1], 1)

    def log_likelihood(self, evidence: Tensor) -> Tensor:
        return self._backward(evidence)[:, 0].logsumexp(-1) - np.log(len(self.log_next))

    def marginals(self, evidence: Tensor) -> Tensor:
        """[N,T,V] p(h_t | x), which is the gradient of log p(x) in the evidence."""
        return torch.func.grad(lambda evidence: self.log_likelihood(evidence).sum())(evidence)

    def sample(self, evidence: Tensor) -> Tensor:
        """[N,T] exact posterior draws; with zero evidence, draws from the prior."""
        symbols: list[Tensor] = []
        for rest in self._backward(evidence).unbind(1):
            scores = rest + self.log_next[symbols[-1]] if symbols else rest
            symbols.append(pick(scores.softmax(-1), torch.rand(len(rest))))
        return torch.stack(symbols, 1)

    def search(self, log_q: Tensor) -> list[list[State]]:
        size = len(self.log_next)
        scores, paths = log_q[:, 0], torch.arange(size).expand(len(log_q), size)[..., None]
        for frame in log_q[:, 1:].unbind(1):
            scores, best = (scores[..., None] + self.log_next[paths[..., -1]] + frame[:, None]).flatten(1).topk(BEAM)
            paths = torch.cat([paths.take_along_dim(best[..., None] // size, 1), best[..., None] % size], -1)
        return as_states(paths)


@dataclass(frozen=True)
class Utterances:
    """Frames that are Gaussian around their symbol's mean, and a proposal that has those means slightly wrong."""

    prior: Bigram
    frames: Tensor  # [N,T,D]
    means: Tensor  # [V,D]
    proposal_error: Tensor  # [V,D]

    @classmethod
    def random(cls, count: int, length: int, symbols: int = 8, dimensions: int = 4) -> Utterances:
        """The same model at every length."""
        torch.manual_seed(0)
        prior, (means, error) = Bigram.random(symbols, 0.5), torch.randn(2, symbols, dimensions)
        spoken = prior.sample(torch.zeros(count, length, symbols))
        return cls(prior, means[spoken] + torch.randn(count, length, dimensions), means, 0.3 * error)

    def evidence(self, error: Tensor | float = 0.0) -> Tensor:
        return -0.5 * (self.frames[:, :, None] - self.means - error).square().sum(-1)


class Copies:
    """A `Posterior` with many chains on each utterance, so that their states give the kernel's distribution.

    `cost` counts passes of one model over one whole state, for each chain: 1 to score a state with π or q or to draw
    it, and BEAM for a search.
    """

    def __init__(self, utterances: Utterances, copies: int) -> None:
        self.prior, self.evidence = utterances.prior, utterances.evidence()
        self.log_q = utterances.evidence(utterances.proposal_error).log_softmax(-1)
        self.heads = self.prior.search(self.log_q)
        self.examples = [example for example in range(len(self.heads)) for _ in range(copies)]
        self.copies, self.cost = copies, 0.0

    def log_target(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        self.cost += len(states) / len(self.examples)
        length = self.evidence.shape[1]
        symbols = as_tensor([state if len(state) == length else (0,) * length for state in states])
        scores = self.prior.score(symbols) + sum_positions(self.evidence, [self.examples[r] for r in rows], symbols)
        return scores.where(torch.tensor([len(state) == length for state in states]), -torch.inf)

    def log_proposal(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        self.cost += len(states) / len(self.examples)
        return sum_positions(self.log_q, [self.examples[row] for row in rows], as_tensor(states))

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        self.cost += count
        return draw_positions(self.log_q[self.examples], count, rngs)

    def head(self) -> list[list[State]]:
        self.cost += BEAM
        return [self.heads[example] for example in self.examples]

    def rngs(self) -> list[random.Random]:
        return [random.Random(row) for row in range(len(self.examples))]

    def exact_states(self) -> list[State]:
        return list(map(tuple, self.prior.sample(self.evidence[self.examples]).tolist()))

    def head_mass(self) -> Tensor:
        """[N] the head's share of each posterior."""
        heads = [
            self.prior.score(symbols) + sum_positions(self.evidence, [example] * BEAM, symbols)
            for example, symbols in enumerate(map(as_tensor, self.heads))
        ]
        return (torch.stack(heads).logsumexp(1) - self.prior.log_likelihood(self.evidence)).exp()

    def distance(self, states: Sequence[State]) -> float:
        """Total variation between the chains' and the exact p(h_t | x), averaged over positions and utterances."""
        exact = self.prior.marginals(self.evidence)
        seen = torch.nn.functional.one_hot(as_tensor(states), exact.shape[-1]).float()
        return 0.5 * (seen.unflatten(0, (-1, self.copies)).mean(1) - exact).abs().sum(-1).mean().item()


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)
