import math
from itertools import product

import pytest
import torch
from torch.testing import assert_close

from jsa_asr.jsa import elbo_loss, jsa_loss


@pytest.fixture
def logits():
    """Of an unnormalised target and of q, on four states."""
    return torch.randn(2, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).requires_grad_()


def gradient(loss, logits):
    return torch.autograd.grad(loss, logits, retain_graph=True)[0]


@pytest.mark.parametrize("count", [2, 3])
def test_the_elbo_and_its_gradient_are_unbiased(logits, count):
    log_target, log_q = logits[0], logits[1].log_softmax(0)
    draws = torch.tensor(list(product(range(4), repeat=count)))
    expected = (log_q[draws].sum(1).exp().detach() * elbo_loss(log_target[draws], log_q[draws])).sum()
    exact = -(log_q.exp() * (log_target - log_q)).sum()
    assert_close(expected, exact)
    assert_close(gradient(expected, logits), gradient(exact, logits))


def test_the_baseline_removes_a_common_shift(logits):
    plain, shifted = (elbo_loss(logits[:1] + shift, logits[1:]).sum() for shift in (0, 1000))
    assert_close(gradient(plain, logits), gradient(shifted, logits))


def test_invalid_draws_are_discouraged_and_nothing_is_nan():
    log_target = torch.tensor([[-2.0, -math.inf], [-math.inf, -math.inf]], requires_grad=True)
    log_q = torch.full((2, 2), -0.5, requires_grad=True)
    loss = elbo_loss(log_target, log_q)
    loss.sum().backward()
    assert loss.tolist() == [1.5, 0]
    assert log_target.grad.tolist() == [[-1, 0], [0, 0]]
    assert log_q.grad.tolist() == [[-0.5, 0.5], [0, 0]]


def test_the_baseline_needs_two_draws():
    with pytest.raises(ValueError, match="at least 2"):
        elbo_loss(torch.zeros(3, 1), torch.zeros(3, 1))


def test_the_jsa_loss_has_the_gradient_of_the_likelihood_and_of_the_inclusive_kl(logits):
    log_target, log_q = logits[0], logits[1].log_softmax(0)
    posterior = log_target.softmax(0).detach()
    expected = posterior @ jsa_loss(log_target[:, None], log_q[:, None])
    exact = -log_target.logsumexp(0) + posterior @ (posterior.log() - log_q)
    assert_close(gradient(expected, logits), gradient(exact, logits))


def test_the_jsa_loss_averages_samples_and_leaves_out_impossible_terms():
    log_target = torch.tensor([[-1.0, -3.0]])
    assert jsa_loss(log_target).tolist() == [2]
    assert jsa_loss(log_target, torch.tensor([[-4.0, -math.inf]])).tolist() == [4]
