import numpy as np
import pytest

from jsa_asr.data.text import split_words
from jsa_asr.data.tokenizer import Tokenizer, TokenizerConfig
from jsa_asr.inference.confidence import Readings
from jsa_asr.inference.word_times import spread, token_edges


def test_scripts_without_spaces_are_split_into_letters_with_their_marks():
    assert split_words("kůň 你好gpu ที่นี่ it's") == ["kůň", "你", "好", "gpu", "ที่", "นี่", "it's"]


def test_a_token_lasts_its_expected_length_about_its_expected_centre():
    occupancy = np.zeros((500, 2))
    occupancy[2:4, 0], occupancy[6:10, 1] = 1, [0.5, 1, 1, 0.5]
    occupancy[400:, 0] = 1e-3  # rounding error
    assert token_edges(occupancy) == pytest.approx(np.array([[2, 4], [6.5, 9.5]]))


def test_the_first_and_last_tokens_do_not_take_in_the_silence_around_them():
    occupancy = np.eye(5).repeat([50, 2, 2, 2, 50], 0)
    assert token_edges(occupancy)[[0, -1]].tolist() == [[44, 50], [56, 62]]


def test_a_text_that_cannot_be_aligned_is_spread_evenly():
    assert token_edges(np.zeros((2, 4))).tolist() == [[0, 0.5], [0.5, 1], [1, 1.5], [1.5, 2]]


@pytest.mark.parametrize("kind", ["char", "unigram", "bpe"])
def test_words_get_their_own_characters_times_with_any_tokenizer(kind):
    tokenizer = Tokenizer.train(["hello there 你好世界"] * 9, TokenizerConfig(kind=kind, size=24))
    text = "hello 你好 zzz there"  # z is unknown
    widths = tokenizer.widths(text)
    assert len(widths) == len(tokenizer.encode(text))
    ends = np.cumsum(widths)  # each character lasts one frame
    times = spread(np.stack([ends - widths, ends], 1), widths, text)
    assert times.tolist() == [[0, 5], [5, 6], [6, 7], [7, 10], [10, 15]]


def test_a_word_is_as_sure_as_the_other_readings_agree_with_it():
    readings = Readings(["ab cd ef", "ab xx ef"], np.array([0.75, 0.25]), ["ab cd ef", "ab cd"])
    (agreed, rivalled, unheard), overall = readings.confidences("ab cd ef")
    assert agreed == 1 and 0 < rivalled < 1 and 0 < unheard < 1
    assert overall == pytest.approx((agreed + rivalled + unheard) / 3)
    assert readings.confidences("zz")[1] == 0
    assert readings.confidences("")[1] == 0
    assert Readings(["", "a"], np.array([0.9, 0.1]), ["", "a"]).confidences("")[1] == pytest.approx(0.45)
