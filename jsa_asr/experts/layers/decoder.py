"""A transformer decoder that listens to one batch: it scores many candidates at once, or steps a token at a time.

The attention decoder and Whisper's differ only in their weights, their embedding and their output layer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from jsa_asr.backbones.attention import attend
from jsa_asr.device import upload
from jsa_asr.experts.batch import slots
from jsa_asr.experts.layers.tree import Forest
from jsa_asr.jsa import State
from jsa_asr.search.stepwise import Move

type Function = Callable[[Tensor], Tensor]

_LOGITS_AT_ONCE = {"cpu": 1 << 23, "cuda": 1 << 27}


class Layer(NamedTuple):
    """Each function that reads the residual stream begins with its own norm."""

    own: Function  # to queries, keys and values
    combine_own: Function
    query: Function
    remember: Function  # from the speech to its keys and values
    combine_speech: Function
    feed_forward: Function

    def __call__(self, x: Tensor, attend_to_text: Function, attend_to_speech: Function) -> Tensor:
        x = x + self.combine_own(attend_to_text(self.own(x)))
        x = x + self.combine_speech(attend_to_speech(self.query(x)))
        return x + self.feed_forward(x)


def _heads(x: Tensor, width: int) -> Tensor:
    """[groups, steps, heads × width] to [groups, heads, steps, width]."""
    return x.unflatten(2, (-1, width)).transpose(1, 2)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    return attend(queries, keys, values, bias).flatten(2)


class _Grid:
    """Between nodes end to end, for the linear layers, and padded groups of them, for attention."""

    def __init__(self, groups: np.ndarray, count: int, device: torch.device) -> None:
        places = slots(groups)
        table = np.zeros((count, places.max() + 1), np.int64)
        table[groups, places] = np.arange(len(groups))
        self._table, self._places = upload(table, device), upload(groups * table.shape[1] + places, device)

    def padded(self, x: Tensor) -> Tensor:
        return embedding(self._table, x)

    def flat(self, x: Tensor) -> Tensor:
        return embedding(self._places, x.flatten(0, 1))


class Decoder(ABC):
    head_width: int
    vocabulary_size: int
    prefix: State  # what every transcript starts with
    end: int

    def __init__(self, layers: Sequence[Layer], speech: Tensor, log_weights: Tensor) -> None:
        """speech: [utterances, frames, width]. log_weights: [utterances, frames], added in attention."""
        self.layers, self.speech, self.device = layers, speech, speech.device
        self._log_weights = log_weights[:, None, None]

    @abstractmethod
    def embed(self, tokens: Tensor, depths: Tensor) -> Tensor: ...

    @abstractmethod
    def predict(self, x: Tensor) -> Tensor:
        """[nodes, width] to the log-probabilities of the next token."""

    @cached_property
    def memory(self) -> list[Sequence[Tensor]]:
        """For each layer the speech's keys, its values and its weights, which an utterance's candidates share."""
        pairs = [_heads(layer.remember(self.speech), self.head_width).chunk(2, 1) for layer in self.layers]
        # The keys lie transposed, as their product with the queries reads them.
        return [(keys.mT.contiguous().mT, values.contiguous(), self._log_weights) for keys, values in pairs]

    def log_probs(self, rows: Sequence[int], targets: Sequence[State], dropout: Function | None = None) -> Tensor:
        """[candidates]: the log-probability of the non-empty token sequence targets[i] for utterance rows[i]."""
        forest = Forest.grow(self.prefix, rows, targets)
        trees, visible = (
            _Grid(forest.trees, len(forest.visible), self.device),
            upload(forest.visible, self.device).float().log(),
        )
        utterances = _Grid(forest.rows, len(self.speech), self.device)

        def attend_to_text(x: Tensor) -> Tensor:
            queries, keys, values = _heads(trees.padded(x), self.head_width).chunk(3, 1)
            return trees.flat(_attend(queries, keys, values, visible))

        def attend_to_speech(memory: Sequence[Tensor], x: Tensor) -> Tensor:
            return utterances.flat(_attend(_heads(utterances.padded(x), self.head_width), *memory))

        x = self.embed(upload(forest.tokens, self.device), upload(forest.depths, self.device))
        for layer, memory in zip(self.layers, self.memory, strict=True):
            x = utterances.flat(dropout(utterances.padded(x))) if dropout else x
            x = layer(x, attend_to_text, partial(attend_to_speech, memory))
        return self._sum_along(forest.paths, targets, x)

    def _sum_along(self, paths: Sequence[np.ndarray], targets: Sequence[State], x: Tensor) -> Tensor:
        """The output layer runs once on each node that predicts something, a block of them at a time."""
        width = self.vocabulary_size
        at_once = _LOGITS_AT_ONCE[self.device.type] // width
        nodes, places = np.unique(np.concatenate(paths), return_inverse=True)
        wanted, order = np.unique(places * width + np.concatenate(targets), return_inverse=True)
        block = at_once * width
        counts = np.bincount(wanted // block).tolist()
        parts = zip(
            upload(nodes, self.device).split(at_once), upload(wanted % block, self.device).split(counts), strict=True
        )
        chosen = [self.predict(embedding(part, x)).flatten().index_select(0, own) for part, own in parts]
        log_probs = torch.cat([*chosen, chosen[0].new_zeros(1)])
        lengths = np.array([len(target) for target in targets])
        table = np.full((len(targets), lengths.max()), len(wanted))  # padding points at the zero
        table[np.arange(lengths.max()) < lengths[:, None]] = order
        return embedding(upload(table, self.device), log_probs[:, None])[..., 0].sum(1)

    def stepper(self) -> DecoderStepper:
        return DecoderStepper(self, self.end, self.memory, torch.arange(len(self.speech), device=self.device))


@dataclass
class DecoderStepper:
    """The decoder, a token at a time."""

    decoder: Decoder
    end: int
    memory: list[Sequence[Tensor]]
    going: Tensor  # the rows of the memory whose utterances have not finished
    past: list[Tensor] = field(default_factory=list)  # each layer's [utterances, slots, 2 × heads, steps, head width]

    def _keep(self, going: Tensor) -> None:
        """The memory is copied only once half of it is idle, since a copy costs as much as several steps."""
        if 2 * len(going) <= len(self.memory[0][0]):
            self.memory = [(keys.mT[going].mT, values[going], bias[going]) for keys, values, bias in self.memory]
            going = torch.arange(len(going), device=going.device)
        self.going = going

    def step(self, move: Move | None) -> Tensor:
        decoder, earlier = self.decoder, self.past
        if move is None:
            tokens, start = upload(decoder.prefix, decoder.device).expand(len(decoder.speech), -1), 0
        else:
            tokens, start = move.tokens.reshape(-1, 1), earlier[0].shape[3]
            self._keep(move.narrow(self.going))
        utterances, depths, self.past = len(self.going), torch.arange(tokens.shape[1], device=tokens.device), []

        def attend_to_text(x: Tensor) -> Tensor:
            own = _heads(x, decoder.head_width)
            queries, seen = own.tensor_split([own.shape[1] // 3], 1)
            if move is not None:
                seen = torch.cat([move.inherit(earlier[len(self.past)]), seen], 2)
            self.past.append(seen.unflatten(0, (utterances, -1)))
            keys, values = seen.chunk(2, 1)
            return _attend(queries, keys, values, (depths[:, None] >= depths).float().log() if move is None else None)

        def attend_to_speech(memory: Sequence[Tensor], x: Tensor) -> Tensor:
            queries = x.reshape(utterances, -1, x.shape[2])
            queries = queries.new_zeros(len(memory[0]), *queries.shape[1:]).index_copy_(0, self.going, queries)
            return _attend(_heads(queries, decoder.head_width), *memory).index_select(0, self.going).reshape(x.shape)

        x = decoder.embed(tokens, start + depths)
        for layer, memory in zip(decoder.layers, self.memory, strict=True):
            x = layer(x, attend_to_text, partial(attend_to_speech, memory))
        return decoder.predict(x[:, -1]).unflatten(0, (utterances, -1))
