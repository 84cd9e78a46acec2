import numpy as np
import pytest
import torch

from jsa_asr.training.probe import best_layers, probe, probed_layers


def test_the_layers_that_tell_the_letters_apart_are_chosen():
    rng, noises, utterances, transcripts = np.random.default_rng(0), [9, 0.3, 3, 0.6, 0.1], [], []
    for _ in range(40):
        transcripts.append(tuple(rng.integers(2, 7, 6).tolist()))
        frames = np.eye(12)[[frame for token in transcripts[-1] for frame in (token, token, 0)]]
        utterances.append(torch.tensor(np.stack([frames + rng.normal(0, noise, frames.shape) for noise in noises], 1)))
    assert best_layers(dict(enumerate(probe(utterances, transcripts, 7), 1))) == [2, 4, 5]
    assert probe(utterances[:3], transcripts[:3], 7) == []


@pytest.mark.parametrize(
    ("losses", "layers"),
    [
        ([1.9, 1.7, 1.6, 1.7, 1.8, 1.8], [4, 5, 6]),
        ([1.1, 1.0, 1.0, 1.3, 2.4, 2.3], [1, 2, 3]),
        ([2, 1, 1.5, 3], [1, 2, 3]),
    ],
)
def test_the_highest_layers_are_taken_unless_they_do_clearly_worse(losses, layers):
    assert best_layers(dict(enumerate(losses, 1))) == layers


@pytest.mark.parametrize(
    ("depth", "layers"),
    [(1, [1]), (2, [1, 2]), (4, [1, 2, 3, 4]), (12, [*range(4, 13)]), (32, [10, 12, 15, 18, 21, 23, 26, 29, 32])],
)
def test_at_most_nine_layers_are_probed(depth, layers):
    assert probed_layers(depth) == layers
