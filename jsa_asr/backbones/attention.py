"""Attention, for Whisper's encoder and for every decoder."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_LOGITS_AT_ONCE = 1 << 21  # they then stay in a CPU's cache


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, scale: float | None = None) -> Tensor:
    """From [groups, heads, steps, head width] to [groups, steps, heads, head width], in the type of the keys."""
    with torch.autocast(keys.device.type, enabled=False):
        queries, bias = queries.to(keys.dtype), None if bias is None else bias.to(keys.dtype)
        if not keys.is_cpu or keys.dtype != torch.bfloat16:
            return scaled_dot_product_attention(queries, keys, values, bias, scale=scale).transpose(1, 2)
        # A CPU's fused kernel computes in float32, and takes twice as long as these products.
        heads = max(1, _LOGITS_AT_ONCE // (len(keys) * queries.shape[2] * keys.shape[2]))
        queries, parts = queries * (scale or queries.shape[3] ** -0.5), []
        for q, k, v in zip(queries.split(heads, 1), keys.split(heads, 1), values.split(heads, 1), strict=True):
            logits = q @ k.mT
            parts.append(((logits if bias is None else logits.add_(bias)).softmax(3) @ v).transpose(1, 2))
        return torch.cat(parts, 2)
