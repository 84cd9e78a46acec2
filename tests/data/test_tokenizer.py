import pytest

from jsa_asr.constants import BOUNDARY, UNKNOWN
from jsa_asr.data.tokenizer import Tokenizer, TokenizerConfig

SENTENCES = ["the cat sat on the mat"] * 500 + ["ǆ ﬁn x²", "नमस्ते", "漢字", "o'clock " * 2000 + "ÿ"]


@pytest.mark.parametrize("kind", ["char", "unigram", "bpe"])
def test_every_sentence_round_trips_with_its_rare_letters(kind):
    tokenizer = Tokenizer.train(SENTENCES, TokenizerConfig(kind=kind, size=40))
    for sentence in set(SENTENCES):
        tokens = tokenizer.encode(sentence)
        assert tokenizer.decode(tokens) == sentence and tokenizer.is_canonical(tokens)


def test_too_large_a_vocabulary_shrinks_with_a_note(capsys):
    tokenizer = Tokenizer.train(SENTENCES, TokenizerConfig(kind="unigram", size=5000))
    assert f"has {tokenizer.size} tokens, not 5000" in capsys.readouterr().err


def test_only_one_token_sequence_stands_for_a_text():
    tokenizer = Tokenizer.train(["a b"], TokenizerConfig())
    a, space, b = tokenizer.encode("a b")
    assert space == tokenizer.separator and tokenizer.is_canonical(())
    for tokens in [(space, a), (a, space), (a, space, space, b), (a, UNKNOWN), (a, BOUNDARY, b)]:
        assert not tokenizer.is_canonical(tokens)


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_a_space_that_starts_every_text_is_no_separator(kind):
    tokenizer = Tokenizer.train(["漢字 文字"], TokenizerConfig(kind=kind, size=3))
    assert [tokenizer.pieces[token] for token in tokenizer.encode("漢字")] == [" ", "漢", "字"]
    assert tokenizer.separator is None
