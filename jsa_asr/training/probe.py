"""Choosing the backbone's layers: a small CTC recogniser learns from each, and is judged on held-out speech."""

import random
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from jsa_asr.backbones.whitening import Whitening
from jsa_asr.data.batching import pack
from jsa_asr.experts.batch import pad_tokens
from jsa_asr.experts.ctc import frames_needed
from jsa_asr.experts.layers.lattice import log_sum_alignments
from jsa_asr.jsa import State

CHOSEN = 3  # layers
_MOST_PROBED = 9
_NEARLY = 1.2  # times the least loss
_WIDTH = 96  # of each layer's whitened frames
_STEPS, _BATCH_FRAMES, _LEARNING_RATE, _NOISE = 150, 1000, 0.03, 0.5
_HELD_OUT = 5  # one utterance in this many


def probed_layers(depth: int) -> list[int]:
    """Evenly spread over the upper two thirds: lower layers hear sounds, and not yet letters."""
    layers = range(min(depth // 3, max(depth - CHOSEN + 1, 1)) or 1, depth + 1)
    count = min(len(layers), _MOST_PROBED)
    return [layers[number * (len(layers) - 1) // max(count - 1, 1)] for number in range(count)]


def best_layers(losses: Mapping[int, float]) -> list[int]:
    """The highest of those that do about as well as the best: they know more of words, which a probe cannot show."""
    bar = _NEARLY * min(losses.values())
    return sorted(sorted(losses, key=lambda layer: (max(losses[layer], bar), -layer))[:CHOSEN])


def probe(utterances: Sequence[Tensor], transcripts: Sequence[State], vocabulary: int) -> list[float]:
    """Each layer's held-out loss, in nats a token, or nothing if there is too little speech to tell.

    An utterance is [frames, layers, width]. The probes are linear in three frames, and all learn side by side.
    """
    usable = [n for n, tokens in enumerate(transcripts) if tokens and frames_needed(tokens) <= len(utterances[n])]
    if len(usable) < _HELD_OUT:
        return []
    lengths, layers = [len(x) for x in utterances], utterances[0].shape[1]
    columns = (torch.cat([x[:, layer] for x in utterances]).float() for layer in range(layers))
    whitened = torch.stack([Whitening.fit(frames, _WIDTH)(frames) for frames in columns], 1).split(lengths)
    weight, bias = torch.zeros(layers, 3 * _WIDTH, vocabulary), torch.zeros(layers, 1, vocabulary)
    generator = torch.Generator().manual_seed(0)

    def losses(chosen: Sequence[int], noise: float) -> Tensor:
        x = nn.utils.rnn.pad_sequence([whitened[n] for n in chosen], batch_first=True).permute(2, 0, 1, 3)
        x = nn.functional.pad(x + noise * torch.randn(x.shape[1:], generator=generator), (0, 0, 1, 1))
        x = torch.cat([x[:, :, :-2], x[:, :, 1:-1], x[:, :, 2:]], 3)  # [layers, utterances, frames, 3 × width]
        logits = torch.baddbmm(10 * bias, x.flatten(1, 2), weight).view(-1, x.shape[2], vocabulary)
        frames, labels = torch.tensor([lengths[n] for n in chosen] * layers), [transcripts[n] for n in chosen] * layers
        log_probs = log_sum_alignments(logits.log_softmax(2), frames, range(len(labels)), *pad_tokens(labels), ctc=True)
        return -log_probs.view(layers, -1).sum(1)

    def batches(chosen: Sequence[int]) -> list[list[int]]:
        return pack(sorted(chosen, key=lengths.__getitem__), lengths.__getitem__, _BATCH_FRAMES)

    held_out = usable[::_HELD_OUT]
    training, rng = batches([n for n in usable if n not in held_out]), random.Random(0)
    optimiser = torch.optim.Adam([weight.requires_grad_(), bias.requires_grad_()], _LEARNING_RATE)
    step_sizes = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
    for _ in range(_STEPS):
        optimiser.zero_grad()
        losses(rng.choice(training), _NOISE).sum().backward()
        optimiser.step()
        step_sizes.step()
    with torch.no_grad():
        total = torch.stack([losses(chosen, 0) for chosen in batches(held_out)]).sum(0)
    return (total / sum(len(transcripts[n]) for n in held_out)).tolist()
