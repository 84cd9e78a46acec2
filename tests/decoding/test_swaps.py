from jsa_asr.decoding.swaps import Swaps


def test_each_difference_is_tried_alone_and_those_that_gain_are_combined():
    swaps = Swaps(["the cat sat on a mat", "a cat sat on the mat now", "the bad bat on a mat", "cat sat on a mat"])
    assert set(swaps.singles) == {
        *("a cat sat on a mat", "the cat sat on the mat", "the cat sat on a mat now", "cat sat on a mat"),
        *("the bad bat on a mat", "the bad sat on a mat", "the cat bat on a mat"),
    }
    totals = {"the cat sat on the mat": 3, "a cat sat on a mat": 2, "cat sat on a mat": 1.5}
    totals |= {"the cat sat on a mat now": 1, "the cat sat on a mat": 0, "the bad bat on a mat": -1}
    assert swaps.combined(totals) == ["a cat sat on the mat", "a cat sat on the mat now"]


def test_letters_are_swapped_where_words_have_no_spaces():
    assert set(Swaps(["你好世界 ok", "他好世间 ok"]).singles) == {"他好世界 ok", "你好世间 ok"}


def test_an_empty_best_gains_the_others():
    assert list(Swaps(["", "a b"]).singles) == ["a b"] and list(Swaps(["a b", ""]).singles) == [""]
