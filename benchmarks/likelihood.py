"""Learning a channel with no labels: exact EM, JSA, SAEM and variational learning from the same random starts."""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from toy import Bigram, as_tensor, draw_positions, pick, print_table, sum_positions

from jsa_asr.jsa import FitOptions, HeadTail, Mis, State, fit

SYMBOLS, OUTPUTS, LENGTH = 4, 6, 6  # 4,096 states

METHODS: dict[str, dict] = {
    "JSA, `HeadTail(8)`, 8 samples": {"kernels": [HeadTail(8)], "samples": 8},
    "JSA, `HeadTail(2)`": {},
    "JSA, `Mis(1)`": {"kernels": [Mis(1)]},
    "SAEM, `HeadTail(2)`": {"method": "saem"},
    "SAEM, `Mis(1)`": {"method": "saem", "kernels": [Mis(1)]},
    "Variational": {"method": "variational"},
}


class Model(nn.Module):
    """A known bigram prior and an unknown channel. q sees three outputs, and takes positions to be independent."""

    def __init__(self, prior: Bigram, seen: Tensor, start: Tensor) -> None:
        super().__init__()
        self.prior, self.seen = prior, seen
        self.channel = nn.Parameter(start.clone())  # [OUTPUTS, SYMBOLS]
        self.proposal = nn.Parameter(torch.zeros(3, OUTPUTS + 1, SYMBOLS))
        self.windows = nn.functional.pad(seen, (1, 1), value=OUTPUTS).unfold(1, 3, 1)

    def __len__(self) -> int:
        return len(self.seen)

    def _log_q(self) -> Tensor:
        return self.proposal[torch.arange(3), self.windows].sum(2).log_softmax(-1)

    def log_target(self, examples: Sequence[int], states: Sequence[State]) -> Tensor:
        symbols = as_tensor(states)
        return self.prior.score(symbols) + self.channel.log_softmax(0)[self.seen[examples], symbols].sum(-1)

    def log_proposal(self, examples: Sequence[int], states: Sequence[State]) -> Tensor:
        return sum_positions(self._log_q(), examples, as_tensor(states))

    def draw(self, examples: Sequence[int], count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return draw_positions(self._log_q()[examples], count, rngs)

    def head(self, examples: Sequence[int]) -> list[list[State]]:
        return self.prior.search(self._log_q()[examples])


def exact_em(prior: Bigram, seen: Tensor, start: Tensor, iterations: int = 300) -> Tensor:
    log_channel = start.log_softmax(0)
    for _ in range(iterations):
        counts = torch.zeros_like(start).index_add_(0, seen.flatten(), prior.marginals(log_channel[seen]).flatten(0, 1))
        log_channel = counts.clamp(min=1e-30).log().log_softmax(0)
    return log_channel


def main(examples: int, starts: int, epochs: int, learning_rate: float, only: str = "") -> None:
    torch.manual_seed(0)
    prior = Bigram.random(SYMBOLS, 0.5)
    truth = (torch.randn(OUTPUTS, SYMBOLS) + 2 * torch.eye(OUTPUTS, SYMBOLS)).log_softmax(0)
    hidden = prior.sample(torch.zeros(examples + 20_000, LENGTH, SYMBOLS))
    seen, held_out = pick(truth.exp().T[hidden], torch.rand(hidden.shape)).split([examples, 20_000])

    def log_likelihood(channel: Tensor, data: Tensor = seen) -> Tensor:
        return prior.log_likelihood(channel.detach().log_softmax(0)[data])

    channels = {"Random start": [0.5 * torch.randn(OUTPUTS, SYMBOLS) for _ in range(starts)]}
    channels["Exact EM"] = [exact_em(prior, seen, start) for start in channels["Random start"]]
    shared = FitOptions(samples=4, epochs=epochs, batch_size=100, learning_rate=learning_rate, averaged_share=0.25)
    for name, method in METHODS.items():
        if only not in name:
            continue
        models = [Model(prior, seen, start) for start in channels["Random start"]]
        for seed, model in enumerate(models):
            fit(model, replace(shared, **method, seed=seed))
        channels[name] = [model.channel for model in models]
    channels["The true channel"] = [truth]

    rows = []
    for name, found in channels.items():
        train, test = (torch.stack([log_likelihood(c, data).mean() for c in found]) for data in (seen, held_out))
        rows.append([name, *(x.item() for x in (train.quantile(0.5), train.min(), train.max(), test.quantile(0.5)))])
    print_table(["Method", "Median log p(x)", "Worst start", "Best start", "Median, held out"], rows)
    print(f"Standard error of the mean log p(x): {log_likelihood(truth).std() / examples**0.5:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=400)
    parser.add_argument("--starts", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--learning-rate", type=float, default=0.2)
    parser.add_argument("--only", default="", help="run the methods whose names contain this")
    torch.set_num_threads(1)
    main(**vars(parser.parse_args()))
