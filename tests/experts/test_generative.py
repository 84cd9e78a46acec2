import random
from itertools import product

import numpy as np
import pytest
import torch

from jsa_asr.experts.batch import Batch, pad_tokens
from jsa_asr.experts.channel import Channel
from jsa_asr.experts.config import AugmentationConfig, ChannelConfig, PriorConfig
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.experts.prior import Prior
from jsa_asr.search.config import NgramConfig
from jsa_asr.search.kneser_ney import estimate

VOCABULARY = 5
TEXTS = [(2, 3, 4, 2, 2, 3, 4, 4, 3), (2, 3, 4, 2, 3, 3, 4, 4, 3), (), (3,), (4,) * 8, (2, 3, 4)]


def shaken(model):
    torch.manual_seed(0)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name != "shares":
                parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def make_channel(width, gaussians=2):
    return shaken(Channel(VOCABULARY, width, ChannelConfig(width=8, heads=2, gaussians=gaussians)))


def make_batch(features, frames):
    return Batch([""] * len(features), features, torch.tensor(frames), [])


@pytest.fixture
def prior():
    ngram = estimate(np.array([token for text in TEXTS for token in (*text, 0)]), VOCABULARY, NgramConfig(order=3))
    return shaken(Prior(VOCABULARY, PriorConfig(width=8, heads=2, reach=2), ngram))


@torch.no_grad()
def test_batched_scores_equal_single_ones(prior):
    channel, frames = make_channel(3), [12, 7]
    features = torch.randn(2, 16, 3)
    rows, texts = zip(*product(range(2), TEXTS), strict=True)
    single = [
        channel(make_batch(features[row, None, : frames[row]], [frames[row]]), [0], [text])
        for row, text in zip(rows, texts, strict=True)
    ]
    batched = channel(make_batch(features, frames), rows, texts)
    torch.testing.assert_close(batched, torch.cat(single))
    assert batched.isneginf().tolist() == [len(text) > frames[row] for row, text in zip(rows, texts, strict=True)]
    torch.testing.assert_close(prior(TEXTS), torch.cat([prior([text]) for text in TEXTS]))


@torch.no_grad()
@pytest.mark.parametrize("text", [(), (2,), (3, 3)])
def test_the_channel_is_a_density_over_speech_of_every_length(text):
    """With short states nearly all the mass lies on four frames or fewer, which a grid integrates."""
    channel = make_channel(1)
    channel.silence[-1], channel.token_states[:, -1], channel.correction.weight[-1] = -3.5, -3, 0
    grid = torch.arange(-5.5, 5.6, 1.0)
    mass = float(torch.sigmoid(-channel.silence[-1])) * (not text)  # of no frames at all
    for frames in range(1, 5):
        features = torch.tensor(list(product(grid.tolist(), repeat=frames)))[..., None]
        count = len(features)
        mass += channel(make_batch(features, [frames] * count), range(count), [text] * count).exp().sum().item()
    assert mass == pytest.approx(1, abs=0.004)


@torch.no_grad()
def test_the_channel_with_a_full_covariance_is_a_density():
    channel = make_channel(2, gaussians=1)
    grid = torch.arange(-8, 8, 0.25)
    features = torch.cartesian_prod(grid, grid)[:, None]
    density = channel(make_batch(features, [1] * len(features)), range(len(features)), [()] * len(features)).exp()
    stay = torch.sigmoid(channel.silence[-1]).item()
    assert density.sum().item() * 0.25**2 == pytest.approx(stay * (1 - stay), rel=1e-3)


def test_occupancy_gives_each_token_a_frame_or_more_in_order():
    occupancy = make_channel(3).occupancy(make_batch(torch.randn(1, 12, 3), [12]), [(2, 3, 4)])[0, :, :3]
    assert (occupancy.sum(0) > 0.999).all() and (occupancy.sum(1) < 1.001).all()
    assert (torch.arange(12.0) @ occupancy / occupancy.sum(0)).diff().min() > 0


@torch.no_grad()
def test_the_priors_transformer_is_causal_and_normalised(prior):
    texts = [(2, 3, 4, token, 2) for token in range(VOCABULARY)]
    log_probs = prior.transformer(*pad_tokens(texts))
    assert log_probs[:, 3].exp().sum().item() == pytest.approx(1, abs=1e-5)
    torch.testing.assert_close(log_probs[:, :3], log_probs[:1, :3].expand(VOCABULARY, -1))


@torch.no_grad()
def test_fitting_the_interpolation_favours_the_better_model(prior):
    before = prior(TEXTS).sum()
    prior.fit_shares(TEXTS)
    assert prior.shares[1] > 0.8 and prior.shares.sum().item() == pytest.approx(1)
    assert prior(TEXTS).sum() > before


def test_augmentation_and_dropout_do_not_depend_on_the_batch():
    features, frames = torch.randn(2, 40, 6), torch.tensor([40, 23])

    def noisy(rows):
        noise = Noise([random.Random(row) for row in rows])
        augmented, lengths = noise.augment(features[rows, : frames[rows].max()], frames[rows], AugmentationConfig())
        return noise.dropout(augmented, 0.3)[-1, : lengths[-1]]

    assert torch.equal(noisy([0, 1]), noisy([1]))
    assert 0.2 < (noisy([1]) == 0).float().mean() < 0.8
