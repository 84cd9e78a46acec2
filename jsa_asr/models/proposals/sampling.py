"""Drawing tokens with each utterance's own random numbers."""

import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from jsa_asr.jsa import State
from jsa_asr.models.noise import uniforms
from jsa_asr.search.stepwise import Decoder


def choose(log_probs: Tensor, chances: Tensor) -> Tensor:
    """Invert the distribution function: [..., tokens] and uniform [..., draws] give tokens [..., draws]."""
    cumulative = log_probs.exp().cumsum(-1)
    return torch.searchsorted(cumulative, chances * cumulative[..., -1:], right=True).clamp_max(log_probs.shape[-1] - 1)


def draw_stepwise(
    decoder: Decoder, caps: Sequence[int], count: int, rngs: Sequence[random.Random]
) -> list[list[State]]:
    """Ancestral sampling. A draw that has not ended after `cap` tokens is returned with that many."""
    chances = uniforms(rngs, caps, count)[..., None]
    return _unroll(
        decoder, caps, count, lambda step, scores: choose(scores, chances[:, step].to(scores.device))[..., 0]
    )


def greedy_stepwise(decoder: Decoder, caps: Sequence[int]) -> list[State]:
    return [only for (only,) in _unroll(decoder, caps, 1, lambda _, scores: scores.argmax(2))]


def _unroll(
    decoder: Decoder, caps: Sequence[int], count: int, pick: Callable[[int, Tensor], Tensor]
) -> list[list[State]]:
    log_probs = decoder.step(None, None)[:, :1].expand(-1, count, -1)
    device = log_probs.device
    limits = torch.tensor(caps, device=device)[:, None]
    parents = torch.zeros(len(caps), count, dtype=torch.long, device=device)
    ended, lengths, steps = parents.bool(), parents.clone(), []
    for step in range(max(caps)):
        steps.append(pick(step, log_probs))
        ended |= steps[-1] == decoder.end
        lengths += ~ended
        ended |= lengths == limits
        if ended.all():
            break
        log_probs = decoder.step(steps[-1], parents)
        parents = torch.arange(count, device=device).expand_as(parents)
    return [
        [tuple(tokens[:length]) for tokens, length in zip(drawn, sizes, strict=True)]
        for drawn, sizes in zip(torch.stack(steps, 2).tolist(), lengths.tolist(), strict=True)
    ]
