from collections import Counter, defaultdict

import numpy as np
import pytest

from jsa_asr.errors import UserError
from jsa_asr.search.config import NgramConfig
from jsa_asr.search.kneser_ney import ACROSS_WORDS, WITHIN_WORD, WITHOUT_SEPARATOR, estimate
from jsa_asr.search.ngram import Ngram

SPACE, VOCAB = 2, 7


def random_sentences(seed, count):
    rng = np.random.default_rng(seed)
    return [tuple(rng.choice([2, 3, 4, 5], rng.integers(12), p=[0.3, 0.5, 0.1, 0.1]).tolist()) for _ in range(count)]


def join(sentences):
    return np.array([token for sentence in sentences for token in (*sentence, 0)], np.int32)


def dictionary_model(sentences, order, min_count, separator):
    seen = Counter({(): len(join(sentences))})
    for padded in [(0, *sentence, 0) for sentence in sentences]:
        seen.update(padded[end - n : end] for end in range(2, len(padded) + 1) for n in range(1, min(order, end) + 1))
    counts = {
        gram: count
        for gram, count in seen.items()
        if len(gram) == 1 or (gram and seen[gram[:-1]] >= min_count and seen[gram[1:-1]] > 1)
    }
    following = defaultdict(dict)
    for gram in sorted(counts, key=len, reverse=True):
        following[gram[:-1]][gram[-1]] = counts[gram]
        if len(gram) > 1:
            counts[gram[1:]] -= seen[gram] - counts[gram] ** 0.5

    def prob(context, token):
        lower = prob(context[1:], token) if context else 1 / VOCAB
        if context not in following:
            return lower
        scale, exponent = WITHOUT_SEPARATOR if not separator else ACROSS_WORDS if SPACE in context[1:] else WITHIN_WORD
        count, others = following[context].get(token, 0), following[context].values()
        return (count - scale * count**exponent + sum(scale * c**exponent for c in others) * lower) / sum(others)

    return lambda sentence: [np.log(prob((0, *sentence[:i]), token)) for i, token in enumerate((*sentence, 0))]


@pytest.mark.parametrize(
    ("order", "min_count", "separator"), [(1, 0, SPACE), (3, 0, None), (9, 0, SPACE), (6, 3.5, SPACE)]
)
def test_equals_a_dictionary_implementation(order, min_count, separator):
    text = random_sentences(0, 80)
    config = NgramConfig(order=order, pruning=min_count * 1e6 / len(join(text)))
    ngram, reference = (
        estimate(join(text), VOCAB, config, separator),
        dictionary_model(text, order, min_count, separator),
    )
    probes = [*text[:20], *random_sentences(1, 20), (1, 6, 3), ()]

    scores = ngram.token_log_probs([probe + (-1,) * (11 - len(probe)) for probe in probes], [*map(len, probes)])

    expected = np.array([reference(probe) + [0] * (11 - len(probe)) for probe in probes])
    assert scores == pytest.approx(expected, abs=1e-5)
    assert ngram.log_probs(probes) == pytest.approx(expected.sum(axis=1), abs=1e-4)


@pytest.mark.parametrize("text", [random_sentences(0, 200), [], [()], [(3,)], [(3,) * 500], [(3, 2, 4)] * 500])
def test_every_state_is_a_distribution_over_all_tokens(tmp_path, text):
    estimate(join(text), VOCAB, NgramConfig(), SPACE).save(tmp_path / "ngram")
    ngram = Ngram.load(tmp_path / "ngram")
    probs = np.exp([ngram.step(np.arange(len(ngram.states) - 1), token)[0] for token in range(VOCAB)])
    assert probs.sum(axis=0) == pytest.approx(1, abs=1e-5)
    assert probs.min() > 0


def test_tokens_outside_the_vocabulary_are_refused():
    with pytest.raises(ValueError, match="tokens from 0 to 6"):
        estimate(np.array([7, 0]), VOCAB, NgramConfig())
    with pytest.raises(ValueError, match="7 known"):
        estimate(np.array([3, 0]), VOCAB, NgramConfig()).log_probs([(3, 7)])


def test_a_damaged_file_is_refused(tmp_path):
    path, ngram = tmp_path / "ngram", estimate(join(random_sentences(0, 20)), VOCAB, NgramConfig(order=3))
    ngram.save(path)
    whole = path.read_bytes()
    assert np.array_equal(Ngram.load(path).log_probs([(3, 4), ()]), ngram.log_probs([(3, 4), ()]))
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole) - 1, 400, -97)]
    for damaged in [b"", whole[:-9], *flipped]:
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="ngram"):
            Ngram.load(path)


def test_a_saved_ngram_is_as_readable_as_any_other_file(tmp_path):
    estimate(np.array([2, 0]), VOCAB, NgramConfig()).save(tmp_path / "ngram")
    (tmp_path / "other").touch()
    assert (tmp_path / "ngram").stat().st_mode == (tmp_path / "other").stat().st_mode
