"""Whisper's decoder, run so that an utterance's candidates share its keys and values, and their common prefixes.

The weights are those of the transformers model. They are gathered once for a batch, in the type to compute in and
with LoRA's update added, so that a step casts nothing and costs the same however the model is trained.
There is no dropout: Whisper was trained without it, and a little ruins its predictions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import gelu, linear, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from jsa_asr.jsa import State
from jsa_asr.models.batch import upload
from jsa_asr.models.proposals.whisper_speech import Speech
from jsa_asr.models.proposals.whisper_vocabulary import WhisperVocabulary
from jsa_asr.search.stepwise import Move

_POSITIONS_AT_ONCE = {"cpu": 128, "cuda": 1024}  # in the output layer, which is 50,000 wide
_FEW_QUERIES = 16
_PRECISE = 8  # of each position's logits


def in_working_type(x: Tensor) -> Tensor:
    kind = x.device.type
    return x.to(torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32)


def _joined(dtype: torch.dtype, *modules: Any) -> Callable[[Tensor], Tensor]:
    """Linear layers that read the same input, as one."""
    weights = [m.weight + m.get_delta_weight("default") if hasattr(m, "lora_A") else m.weight for m in modules]
    biases = [m.weight.new_zeros(len(m.weight)) if m.bias is None else m.bias for m in modules]
    return partial(linear, weight=torch.cat([w.to(dtype) for w in weights]), bias=torch.cat(biases).to(dtype))


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """For the few queries of one step, a CPU's fused kernel takes several times as long in bfloat16."""
    if queries.device.type != "cpu" or queries.dtype != torch.bfloat16 or queries.shape[2] > _FEW_QUERIES:
        return scaled_dot_product_attention(queries, keys, values, attn_mask=bias)
    logits = (queries * queries.shape[3] ** -0.5) @ keys.mT
    return (logits if bias is None else logits + bias).softmax(3) @ values


class _Layer:
    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        own, speech = layer.self_attn, layer.encoder_attn
        self.head_width = own.head_dim
        self.norms = (layer.self_attn_layer_norm, layer.encoder_attn_layer_norm, layer.final_layer_norm)
        self.own, self.combine_own = _joined(dtype, own.q_proj, own.k_proj, own.v_proj), _joined(dtype, own.out_proj)
        self.query, self.combine_speech = _joined(dtype, speech.q_proj), _joined(dtype, speech.out_proj)
        self.keys_values = _joined(dtype, speech.k_proj, speech.v_proj)
        self.expand, self.contract = _joined(dtype, layer.fc1), _joined(dtype, layer.fc2)

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (-1, self.head_width)).transpose(1, 2)

    def remember(self, hidden: Tensor) -> Sequence[Tensor]:
        """Keys and values, each [utterances, heads, frames, head width]."""
        return self._heads(self.keys_values(hidden)).chunk(2, 1)

    def __call__(
        self, x: Tensor, speech: Sequence[Tensor], bias: Tensor | None, visible: Tensor | None, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """x: [utterances × slots, steps, width]. Also returns the keys and values so far, the next call's `past`."""
        own = self._heads(self.own(self.norms[0](x)))
        queries, seen = own.tensor_split([own.shape[1] // 3], 1)
        if past is not None:
            seen = torch.cat([past, seen], 2)
        keys, values = seen.chunk(2, 1)
        attend = _attend if visible is None else scaled_dot_product_attention
        attended = attend(queries, keys, values, visible)
        x = x + self.combine_own(attended.transpose(1, 2).flatten(2))
        queries = self._heads(self.query(self.norms[1](x)).reshape(len(speech[0]), -1, x.shape[2]))
        attended = _attend(queries, speech[0], speech[1], bias)
        x = x + self.combine_speech(attended.transpose(1, 2).reshape(x.shape))
        return x + self.contract(gelu(self.expand(self.norms[2](x)))), seen

    def teacher_forced(self, x: Tensor, hidden: Tensor, bias: Tensor | None, visible: Tensor) -> Tensor:
        return self(x, self.remember(hidden), bias, visible, None)[0]


class _Trees(NamedTuple):
    """Each utterance's candidates as a prefix tree. A node reads one token and predicts the next."""

    tokens: np.ndarray  # [utterances, nodes]
    depths: np.ndarray  # [utterances, nodes]
    visible: np.ndarray  # [utterances, 1, nodes, nodes]: a node sees itself and its ancestors
    paths: list[np.ndarray]  # for each candidate, the node that predicts each target, counted through the batch

    @classmethod
    def grow(cls, utterances: int, prefix: State, rows: Sequence[int], targets: Sequence[State]) -> Self:
        nodes: list[dict[tuple[int, int], int]] = [{} for _ in range(utterances)]  # (parent, token) to node
        paths = []
        for row, target in zip(rows, targets, strict=True):
            known, path = nodes[row], [-1]
            for token in prefix + target[:-1]:
                path.append(known.setdefault((path[-1], token), len(known)))
            paths.append(np.array(path[1:]))
        size = -(-max(map(len, nodes)) // 8) * 8
        tokens, depths = np.zeros((2, utterances, size), np.int64)
        visible = np.tile(np.eye(size, dtype=bool), (utterances, 1, 1, 1))
        for row, target, along in zip(rows, targets, paths, strict=True):
            tokens[row, along], depths[row, along] = prefix + target[:-1], np.arange(len(along))
            visible[row, 0, along[:, None], along] = np.tri(len(along), dtype=bool)
        predicting = [row * size + along[len(prefix) - 1 :] for row, along in zip(rows, paths, strict=True)]
        return cls(tokens, depths, visible, predicting)


class WhisperDecoder:
    """The decoder, listening to one batch's speech."""

    def __init__(self, decoder: Any, vocabulary: WhisperVocabulary, suppression: Tensor, speech: Speech) -> None:
        self.decoder, self.vocabulary, self.suppression = decoder, vocabulary, suppression
        self.device = speech.hidden.device
        self.hidden = in_working_type(speech.hidden)
        self.bias = None if speech.bias is None else in_working_type(speech.bias)[:, None, None]
        self.output = decoder.embed_tokens.weight[: len(suppression)]
        self.rough_output = in_working_type(self.output)
        self.layers = [_Layer(layer, self.hidden.dtype) for layer in decoder.layers]
        self.speech: list[Sequence[Tensor]] = []  # each layer's keys and values, once a `Stepper` has needed them

    def predict(self, x: Tensor) -> Tensor:
        """Log-probabilities of the text tokens and the end.

        A bfloat16 logit is off by up to 0.1, so the likeliest tokens' logits are computed again in float32.
        """
        with torch.autocast(self.device.type, enabled=False):
            x = self.decoder.layer_norm(x.float())
            logits = linear(x.to(self.rough_output.dtype), self.rough_output) + self.suppression
            if self.rough_output.dtype != x.dtype:
                best = logits.detach().topk(min(_PRECISE, logits.shape[1]), sorted=False).indices
                logits.scatter_(1, best, (self.output[best] * x[:, None]).sum(2) + self.suppression[best])
            return logits.log_softmax(1)

    def stepper(self) -> "Stepper":
        self.speech = self.speech or [[x.contiguous() for x in layer.remember(self.hidden)] for layer in self.layers]
        return Stepper(self, self.vocabulary.end, self.speech, self.bias)

    def score(self, rows: Sequence[int], targets: Sequence[State], recompute: bool) -> Tensor:
        """[candidates]: the log-probability of the non-empty token sequence targets[i] for utterance rows[i]."""
        trees = _Trees.grow(len(self.hidden), self.vocabulary.prefix, rows, targets)
        tokens, depths, visible = (upload(x, self.device) for x in (trees.tokens, trees.depths, trees.visible))
        x = self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[depths]
        for number, layer in enumerate(self.layers):
            if self.speech:
                x = layer(x, self.speech[number], self.bias, visible, None)[0]
            elif recompute:
                x = checkpoint(layer.teacher_forced, x, self.hidden, self.bias, visible, use_reentrant=False)
            else:
                x = layer.teacher_forced(x, self.hidden, self.bias, visible)
        return self._sum_along(trees.paths, targets, x.flatten(0, 1))

    def _sum_along(self, paths: Sequence[np.ndarray], targets: Sequence[State], x: Tensor) -> Tensor:
        """The output layer runs once on each node that predicts something."""
        width, at_once = len(self.suppression), _POSITIONS_AT_ONCE[self.device.type]
        nodes, places = np.unique(np.concatenate(paths), return_inverse=True)
        wanted, order = np.unique(places * width + np.concatenate(targets), return_inverse=True)
        block = at_once * width
        counts = np.bincount(wanted // block).tolist()
        parts = zip(
            upload(nodes, self.device).split(at_once), upload(wanted % block, self.device).split(counts), strict=True
        )
        log_probs = torch.cat([self.predict(x[part]).flatten()[chosen] for part, chosen in parts] + [x.new_zeros(1)])
        lengths = np.array([len(target) for target in targets])
        table = np.full((len(targets), lengths.max()), len(wanted))  # padding points at the zero
        table[np.arange(lengths.max()) < lengths[:, None]] = order
        return log_probs[upload(table, self.device)].sum(1)


@dataclass
class Stepper:
    """The decoder, a token at a time."""

    whisper: WhisperDecoder
    end: int
    speech: list[Sequence[Tensor]]
    bias: Tensor | None
    past: list[Tensor] = field(default_factory=list)  # each layer's [utterances, slots, 2 × heads, steps, head width]

    def step(self, move: Move | None) -> Tensor:
        whisper, visible = self.whisper, None
        past: Sequence[Tensor | None] = [None] * len(whisper.layers)
        if move is None:
            tokens = torch.tensor(whisper.vocabulary.prefix, device=whisper.device).expand(len(whisper.hidden), -1)
            visible = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool, device=whisper.device).tril()
            start = 0
        else:
            tokens, start, past = move.tokens.reshape(-1, 1), self.past[0].shape[3], list(map(move.inherit, self.past))
            self.speech = [list(map(move.narrow, pair)) for pair in self.speech]
            self.bias = None if self.bias is None else move.narrow(self.bias)
        x = whisper.decoder.embed_tokens(tokens) + whisper.decoder.embed_positions.weight[start:][: tokens.shape[1]]
        utterances, self.past = len(self.speech[0][0]), []
        for layer, speech, before in zip(whisper.layers, self.speech, past, strict=True):
            x, seen = layer(x, speech, self.bias, visible, before)
            self.past.append(seen.unflatten(0, (utterances, -1)))
        return whisper.predict(x[:, -1]).unflatten(0, (utterances, -1))
