"""Drawing tokens with each utterance's own random numbers."""

import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from jsa_asr.device import upload
from jsa_asr.experts.layers.noise import uniforms
from jsa_asr.jsa import State
from jsa_asr.search.stepwise import Move, Stepper


def choose(log_probs: Tensor, chances: Tensor) -> Tensor:
    """Invert the distribution function: [..., tokens] and uniform [..., draws] give tokens [..., draws]."""
    cumulative = log_probs.exp().cumsum(-1)
    return torch.searchsorted(cumulative, chances * cumulative[..., -1:], right=True).clamp_max(log_probs.shape[-1] - 1)


def draw_stepwise(
    decoder: Stepper, caps: Sequence[int], count: int, rngs: Sequence[random.Random]
) -> list[list[State]]:
    """Ancestral sampling. A draw that has not ended after `cap` tokens is returned with that many."""
    chances = uniforms(rngs, caps, count)[..., None]

    def pick(rows: list[int], step: int, log_probs: Tensor) -> Tensor:
        return choose(log_probs, upload(chances[rows, step], log_probs.device))[..., 0]

    return _unroll(decoder, caps, count, pick)


def greedy_stepwise(decoder: Stepper, caps: Sequence[int]) -> list[State]:
    return [only for (only,) in _unroll(decoder, caps, 1, lambda _rows, _step, log_probs: log_probs.argmax(2))]


def _unroll(
    decoder: Stepper, caps: Sequence[int], count: int, pick: Callable[[list[int], int, Tensor], Tensor]
) -> list[list[State]]:
    """`pick` chooses tokens [rows, count] for the utterances that have a draw still going."""
    log_probs = decoder.step(None)[:, :1].expand(-1, count, -1)
    drawn: list[list[list[int]]] = [[[] for _ in range(count)] for _ in caps]
    rows = list(range(len(caps)))
    slots = torch.arange(count, device=log_probs.device)
    for step in range(max(caps)):
        tokens, staying = pick(rows, step, log_probs), []
        for place, (row, picked) in enumerate(zip(rows, tokens.tolist(), strict=True)):
            for draw, token in zip(drawn[row], picked, strict=True):
                if len(draw) == step < caps[row] and token != decoder.end:
                    draw.append(token)
            if step < max(map(len, drawn[row])) < caps[row]:
                staying.append(place)
        if not staying:
            break
        rows, places = [rows[place] for place in staying], slots.new_tensor(staying)
        parents = (slots if step else slots * 0).expand(len(rows), -1)  # the first step has one slot
        log_probs = decoder.step(Move(places, parents, tokens[places]))
    return [list(map(tuple, own)) for own in drawn]
