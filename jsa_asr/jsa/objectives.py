"""Losses on B examples with K states each. Both return [B], so that the caller chooses what to divide by."""

import math

lazy from torch import Tensor

INVALID_MARGIN = 1.0  # nats by which an invalid draw ranks below the worst valid one


def jsa_loss(log_target: Tensor, log_proposal: Tensor | None = None) -> Tensor:
    """-log p(x,h) - log q(h|x), averaged over posterior samples [B,K]. Without `log_proposal` it is SAEM's loss.

    By Fisher's identity the first term's expected gradient is that of -log p(x); the second's is that of KL(p‖q).
    A term that is -inf, such as a head member that q cannot produce, is left out.
    """
    terms = [log_target] if log_proposal is None else [log_target, log_proposal]
    return -sum(term.masked_fill(term.isneginf(), 0).mean(-1) for term in terms)  # type: ignore[return-value]


def elbo_loss(log_target: Tensor, log_proposal: Tensor) -> Tensor:
    """The negative ELBO from independent draws of q [B,K], with a score-function gradient for q.

    Each draw's baseline is the mean reward of the other K - 1, which keeps the gradient unbiased. One invalid draw
    would make the ELBO -inf: it is left out of the value and of the target's gradient, and gets a reward below the
    worst valid draw's, so that q learns to avoid it. An example with no valid draw has loss and gradient 0.
    """
    draws = log_target.shape[-1]
    if draws < 2:
        raise ValueError("a leave-one-out baseline needs at least 2 draws for each example")
    invalid = log_target.isneginf() | log_proposal.isneginf()
    valid_count = (~invalid).sum(-1).clamp(min=1)
    log_target = log_target.masked_fill(invalid, 0)
    log_proposal = log_proposal.masked_fill(log_proposal.isneginf(), 0)

    reward = (log_target - log_proposal).detach().masked_fill(invalid, 0)
    elbo = reward.sum(-1) / valid_count
    worst = reward.masked_fill(invalid, math.inf).amin(-1, keepdim=True).nan_to_num(posinf=0)
    reward = reward.where(~invalid, worst - INVALID_MARGIN)
    advantage = (reward - reward.mean(-1, keepdim=True)) * draws / (draws - 1)  # reward minus the others' mean

    surrogate = log_target.sum(-1) / valid_count + (advantage * log_proposal).mean(-1)
    return -(elbo + (surrogate - surrogate.detach()))
