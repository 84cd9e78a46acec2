"""Read the first letters of words that went through an unknown noisy substitution, with no labels.

The prior is a letter trigram from other text. JSA learns the channel and the proposal from the cipher alone.
"""

import argparse
import random
import re
from collections.abc import Sequence
from pydoc_data.topics import topics  # English that comes with Python

import torch
from torch import Tensor, nn

from jsa_asr.jsa import FitOptions, HeadTail, State, Tally, fit

LETTERS, LENGTH, BEAM, NOISE = 26, 4, 8, 0.05
START = LETTERS  # stands before a word's first letter


class Cipher(nn.Module):
    def __init__(self, seen: Tensor, text: Tensor) -> None:
        super().__init__()
        self.seen = seen  # [examples, LENGTH]
        counts = torch.full((LETTERS + 1, LETTERS + 1, LETTERS), 0.5)
        counts.index_put_(trigrams(text), torch.tensor(1.0), accumulate=True)
        self.log_prior = counts.log().log_softmax(-1)
        self.channel = nn.Parameter(torch.zeros(LETTERS, LETTERS))  # [plain, cipher]
        self.proposal = nn.Parameter(torch.zeros(LETTERS, LETTERS))  # [cipher, plain]

    def __len__(self) -> int:
        return len(self.seen)

    def log_target(self, examples: Sequence[int], states: Sequence[State]) -> Tensor:
        plain = torch.tensor(states)
        return (self.log_prior[trigrams(plain)] + self.channel.log_softmax(-1)[plain, self.seen[examples]]).sum(-1)

    def log_proposal(self, examples: Sequence[int], states: Sequence[State]) -> Tensor:
        return self.proposal.log_softmax(-1)[self.seen[examples], torch.tensor(states)].sum(-1)

    def draw(self, examples: Sequence[int], count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        q = self.proposal.softmax(-1).tolist()
        return [
            list(zip(*(rng.choices(range(LETTERS), q[letter], k=count) for letter in word), strict=True))
            for word, rng in zip(self.seen[examples].tolist(), rngs, strict=True)
        ]

    def head(self, examples: Sequence[int]) -> list[list[State]]:
        """Beam search with the prior and the channel."""
        words, scores = torch.full((len(examples), 1, 2), START), torch.zeros(len(examples), 1)
        for letter in self.channel.log_softmax(-1).T[self.seen[examples]].unbind(1):
            extended = scores[..., None] + self.log_prior[words[..., -2], words[..., -1]] + letter[:, None]
            scores, best = extended.flatten(1).topk(BEAM)
            words = torch.cat([words.take_along_dim(best[..., None] // LETTERS, 1), best[..., None] % LETTERS], -1)
        return [list(map(tuple, beam)) for beam in words[..., 2:].tolist()]


def trigrams(words: Tensor) -> tuple[Tensor, ...]:
    return nn.functional.pad(words, (2, 0), value=START).unfold(-1, 3, 1).unbind(-1)


def spell(words: Tensor) -> str:
    return " ".join(bytes(word).decode() for word in (words + ord("a")).tolist())


def main(examples: int, epochs: int, seed: int) -> float:
    torch.manual_seed(seed)
    words = re.findall(rf"\b[a-z]{{{LENGTH}}}", " ".join(topics.values()).lower())  # the first letters of each word
    text = torch.tensor([list(word.encode()) for word in words])[torch.randperm(len(words))] - ord("a")
    plain, text = text[:examples], text[examples:]
    seen = torch.randperm(LETTERS)[plain].where(torch.rand(plain.shape) > NOISE, torch.randint(LETTERS, plain.shape))

    def report(epoch: int, tally: Tally) -> None:
        summary = tally.summary()
        print(f"epoch {epoch + 1:2}  log p(x) about {summary['objective']:.2f}  tail mass {summary['tail_mass']:.2f}")

    options = FitOptions(
        kernels=[HeadTail(tail=8)],
        epochs=epochs,
        batch_size=100,
        optimiser="robbins_monro",
        learning_rate=10,
        seed=seed,
    )
    chains = fit(Cipher(seen, text), options, report)

    read = torch.tensor([chain.state for chain in chains])
    accuracy = (read == plain).float().mean().item()
    print(f"cipher  {spell(seen[:10])}\nlatents {spell(read[:10])}\ntruth   {spell(plain[:10])}")
    print(f"{accuracy:.1%} of letters right")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1000)
    parser.add_argument("--epochs", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
