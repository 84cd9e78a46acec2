from itertools import groupby, product

import numpy as np
import pytest
import torch

from jsa_asr.experts.batch import pad_tokens
from jsa_asr.experts.layers.lattice import by_ctc_loss, log_sum_alignments

LABELS = [(), (1,), (2, 2), (1, 2, 1), (2, 2, 2), (1, 2, 1, 2, 1), (1,) * 6]
FRAMES = torch.tensor([5, 3])


def brute_force(scores, labels, ctc):
    """A path names each frame's position in `labels`, from 1, or 0 for a gap."""
    totals = []
    for path in product(range(len(labels) + 1), repeat=len(scores)):
        classes = [labels[position - 1] if position else 0 for position in path]
        spelt = [position for position, _ in groupby(path) if position] == list(range(1, len(labels) + 1))
        if spelt and (not ctc or tuple(label for label, _ in groupby(classes) if label) == labels):
            totals.append(scores[range(len(scores)), classes].sum())
    return torch.stack(totals).logsumexp(0) if totals else torch.tensor(-torch.inf)


@pytest.mark.parametrize("ctc", [False, True])
@pytest.mark.parametrize("log_sum", [log_sum_alignments, by_ctc_loss])
def test_value_and_gradient_equal_brute_force(log_sum, ctc):
    logits = (3 * torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))).requires_grad_()
    scores = logits.log_softmax(2) if ctc else logits
    rows, texts = zip(*product(range(2), LABELS), strict=True)
    expected = torch.stack(
        [brute_force(scores[row, : FRAMES[row]], text, ctc) for row, text in zip(rows, texts, strict=True)]
    )
    possible = expected.isfinite()
    assert 0 < possible.sum() < len(possible)

    sums = log_sum(scores, FRAMES, rows, *pad_tokens(texts), ctc=ctc)
    torch.testing.assert_close(sums, expected, atol=1e-4, rtol=0)
    assert torch.equal(log_sum(scores.detach(), FRAMES, rows, *pad_tokens(texts), ctc=ctc), sums)
    weights = torch.linspace(0.5, 2, int(possible.sum()))
    ours, theirs = (torch.autograd.grad(x[possible] @ weights, logits, retain_graph=True)[0] for x in (sums, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("ctc", [False, True])
@pytest.mark.parametrize("spread", [0.1, 30])
def test_the_cpu_kernel_holds_on_long_utterances(ctc, spread):
    rng = np.random.default_rng(0)
    scores = torch.from_numpy(spread * rng.standard_normal((1, 700, 40), np.float32)).log_softmax(2)
    labels = pad_tokens([tuple(rng.integers(1, 40, size)) for size in (15, 16, 17, 200)])
    arguments = (torch.tensor([700]), [0] * 4, *labels)
    logits = scores.requires_grad_()
    exact = by_ctc_loss(logits.double().log_softmax(2), *arguments, ctc=ctc)
    sums = log_sum_alignments(logits.log_softmax(2), *arguments, ctc=ctc)
    torch.testing.assert_close(sums.double(), exact, atol=0.01, rtol=1e-5)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), logits)[0] for x in (sums, exact)), atol=5e-3, rtol=0)
