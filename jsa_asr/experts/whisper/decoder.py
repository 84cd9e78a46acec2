"""Whisper's decoder on our stepping. The weights are the transformers model's, gathered in the type to compute in."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear

from jsa_asr.experts.layers.decoder import Decoder, Function, Layer
from jsa_asr.experts.layers.linear import in_few_shapes
from jsa_asr.experts.whisper.vocabulary import Vocabulary

_PRECISE = 8  # of each position's logits


def _joined(dtype: torch.dtype, *modules: Any) -> Function:
    """Linear layers that read the same input, as one."""
    weight = torch.cat([module.weight.to(dtype) for module in modules])
    biases = [module.weight.new_zeros(len(module.weight)) if module.bias is None else module.bias for module in modules]
    return partial(in_few_shapes, partial(linear, weight=weight, bias=torch.cat(biases).to(dtype)))


def _layer(layer: Any, dtype: torch.dtype) -> Layer:
    """There is no dropout: Whisper was trained without it, and a little ruins its predictions."""
    text, speech, joined = layer.self_attn, layer.encoder_attn, partial(_joined, dtype)
    own, query = joined(text.q_proj, text.k_proj, text.v_proj), joined(speech.q_proj)
    expand, contract = joined(layer.fc1), joined(layer.fc2)
    return Layer(
        own=lambda x: own(layer.self_attn_layer_norm(x)),
        combine_own=joined(text.out_proj),
        query=lambda x: query(layer.encoder_attn_layer_norm(x)),
        remember=joined(speech.k_proj, speech.v_proj),
        combine_speech=joined(speech.out_proj),
        feed_forward=lambda x: contract(gelu(expand(layer.final_layer_norm(x)))),
    )


class Gathered(NamedTuple):
    """The decoder's weights, ready to use."""

    module: Any
    layers: Sequence[Layer]
    output: Tensor  # [text tokens and the end, width]

    @classmethod
    def of(cls, module: Any, end: int, dtype: torch.dtype) -> Self:
        layers = [_layer(layer, dtype) for layer in module.layers]
        return cls(module, layers, module.embed_tokens.weight[: end + 1].to(dtype))


class WhisperDecoder(Decoder):
    def __init__(self, weights: Gathered, vocabulary: Vocabulary, speech: Tensor, log_weights: Tensor) -> None:
        super().__init__(weights.layers, speech.to(weights.output.dtype), log_weights)
        self.module, self.output = weights.module, weights.output
        self.head_width, self.vocabulary_size = self.module.layers[0].self_attn.head_dim, len(self.output)
        self.prefix, self.end = vocabulary.prefix, vocabulary.end
        self.suppression = torch.zeros(self.vocabulary_size, device=self.device)
        self.suppression[vocabulary.suppressed] = -torch.inf

    def embed(self, tokens: Tensor, depths: Tensor) -> Tensor:
        return self.module.embed_tokens(tokens) + self.module.embed_positions.weight.index_select(0, depths)

    def predict(self, x: Tensor) -> Tensor:
        """A bfloat16 logit is off by up to 0.1, so the likeliest tokens' logits are computed again in float32."""
        with torch.autocast(self.device.type, enabled=False):
            x = self.module.layer_norm(x.float())
            logits = linear(x.to(self.output.dtype), self.output).float().add_(self.suppression)
            if self.output.dtype != x.dtype and not logits.requires_grad:
                best = logits.topk(min(_PRECISE, logits.shape[1]), sorted=False).indices
                logits.scatter_(1, best, (self.module.embed_tokens(best) * x[:, None]).sum(2) + self.suppression[best])
            return logits.log_softmax(1)
