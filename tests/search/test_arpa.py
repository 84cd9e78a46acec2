import gzip
import itertools

import numpy as np
import pytest

from jsa_asr.errors import UserError
from jsa_asr.search.arpa import read_arpa
from jsa_asr.search.ngram import Ngram

PIECES = ["<blank>", "<unk>", "▁", "a", "b", "c"]
SPACE = 2
WORDS = ["a", "ab", "abc", "ba", "cab", "cc"]
LETTERS = ["|", "a", "b", "c"]


def encode(text):
    return [PIECES.index(letter) if letter in PIECES else 1 for letter in text.lower().replace(" ", "▁")]


class Backoff:
    """A random, normalised backoff model. As after pruning, an n-gram's suffix need not be listed."""

    def __init__(self, symbols, order):
        rng = np.random.default_rng(order)
        self.order, self.probs, self.weights = order, {("<s>",): 1e-99, ("<unk>",): 1e-4}, {}
        symbols = [*symbols, "</s>"]
        shares = rng.dirichlet([3] * len(symbols)) * (1 - 1e-4)
        self.probs |= {(symbol,): share for symbol, share in zip(symbols, shares, strict=True)}
        for length in range(1, order):
            for context in [gram for gram in self.probs if len(gram) == length and gram[-1] not in ("</s>", "<unk>")]:
                listed = rng.choice(symbols, rng.integers(4), replace=False).tolist()
                left, *shares = rng.dirichlet([2] * (len(listed) + 1))
                self.weights[context] = left / (1 - sum(self.prob(context[1:], symbol) for symbol in listed))
                self.probs |= {(*context, symbol): share for symbol, share in zip(listed, shares, strict=True)}

    def prob(self, context, symbol):
        return self.probs.get((*context, symbol)) or self.weights.get(context, 1) * self.prob(context[1:], symbol)

    def log_prob(self, sentence):
        padded = ("<s>", *sentence, "</s>")
        return sum(np.log(self.prob(padded[:i], padded[i])) for i in range(1, len(padded)))

    def text(self):
        orders = {n: [gram for gram in self.probs if len(gram) == n] for n in range(1, self.order + 1)}
        lines = ["", "\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in orders.items())]
        for n, grams in orders.items():
            lines += ["", f"\\{n}-grams:"]
            for gram in grams:
                weight = f"\t{np.log10(self.weights[gram]):.7f}" if gram in self.weights else ""
                lines.append(f"{np.log10(self.probs[gram]):.7f}\t{' '.join(gram)}{weight}")
        return "\n".join([*lines, "", "\\end\\", ""])


@pytest.fixture
def read(tmp_path):
    def read(content, name="lm.arpa", separator=SPACE):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        read_arpa(tmp_path / name, PIECES, encode, separator).save(tmp_path / "saved")
        return Ngram.load(tmp_path / "saved")

    return read


def sentences(symbols):
    return [sentence for length in range(5) for sentence in itertools.product(symbols, repeat=length)]


def assert_normalised(ngram):
    states = np.arange(len(ngram.states) - 1)
    assert sum(np.exp(ngram.step(states, token)[0]) for token in range(len(PIECES))) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_file_of_tokens_keeps_its_probabilities(read, order):
    model = Backoff(LETTERS, order)
    ngram = read(model.text())
    spelt = [tuple(encode("".join(sentence).replace("|", " "))) for sentence in sentences(LETTERS)]
    assert ngram.log_probs(spelt) == pytest.approx([model.log_prob(s) for s in sentences(LETTERS)], abs=1e-4)
    assert_normalised(ngram)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_letters_of_words_multiply_to_the_probabilities_of_the_words(read, order):
    model = Backoff(WORDS, order)
    ngram = read(model.text())
    spelt = [tuple(encode(" ".join(sentence))) for sentence in sentences(WORDS)]
    assert ngram.log_probs(spelt) == pytest.approx([model.log_prob(s) for s in sentences(WORDS)], abs=1e-3)
    assert_normalised(ngram)


def test_an_unknown_word_is_spelt_at_a_cost(read):
    known, short, long = read(Backoff(WORDS, 3).text()).log_probs([encode(t) for t in ("ab cc", "bb cc", "bbbb cc")])
    assert known - 5 > short > long > -30


@pytest.mark.parametrize("symbols", [[*WORDS, "žába", "AB", "▁", "_"], [*LETTERS, "ž"]])
def test_what_cannot_be_spelt_is_left_out_with_a_note(read, capsys, symbols):
    assert_normalised(read(Backoff(symbols, 3).text()))
    assert "ž" in capsys.readouterr().err


def test_files_as_users_save_them(read):
    text = Backoff(WORDS, 3).text()
    clean = read(text)
    for content, name in [
        (gzip.compress(text.encode()), "lm.arpa.gz"),
        ("\ufeff" + text.lstrip().replace("\n", "\r\n").replace("\t", "  "), "windows.arpa"),
        (Backoff([word.upper() for word in WORDS], 3).text(), "capitals.arpa"),
    ]:
        assert np.array_equal(read(content, name).arcs, clean.arcs)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: "plain text\n", "not an ARPA file"),
        (lambda text: b"mmap lm\0\xff\xfe", "cannot be read"),
        (lambda text: text[: text.index("\\3-grams")], "cut short"),
        (lambda text: text.replace("ngram 2=", "ngram 2=1"), "header promises"),
        (lambda text: text.replace("ngram 2=", "ngram 2=999999"), "limit of 4,000,000"),
        (lambda text: text.replace("\\2-grams:", "\\2-grams:\n-1 a zz"), r"line \d+: 'zz' is not among"),
        (lambda text: text.replace("\\2-grams:", "\\2-grams:\nnan a a"), r"line \d+: this is not a 2-gram"),
        (lambda text: text.replace("</s>", "stop"), "</s> is missing"),
        (lambda text: Backoff(["да", "нет"], 2).text(), "cannot spell most"),
        (lambda text: Backoff(["a", "b", "c"], 2).text(), "no space"),
        (lambda text: Backoff(["▁ab", "▁c", "ca"], 2).text(), "not this model's tokens"),
    ],
)
def test_refusals(read, spoil, message):
    with pytest.raises(UserError, match=rf"lm\.arpa.*{message}"):
        read(spoil(Backoff(WORDS, 3).text()))


def test_words_need_a_separator(read):
    with pytest.raises(UserError, match="character tokens"):
        read(Backoff(WORDS, 2).text(), separator=None)
