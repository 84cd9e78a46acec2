import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsa_asr.jsa import Span

SPACE = ord(" ")


def swaps(kernel, *texts):
    def text(phrase):
        return " ".join(bytes(word).decode() for word in phrase) if kernel.separator else bytes(phrase).decode()

    return [(text(u), text(v)) for u, v in kernel.swaps([tuple(t.encode()) for t in texts])]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("a cat sat on the map", [("the", "a"), ("mat", "map")]),
        ("the cat satin the mat", [("sat on", "satin")]),
        ("the cat sat down on the mat", [("sat", "sat down")]),
        ("cat sat on the mat", [("the cat", "cat")]),
        ("the cat sat on the mat too", [("mat", "mat too")]),
        ("the cat sat on the mat", []),
    ],
)
def test_swaps_are_whole_words(other, expected):
    assert swaps(Span(separator=SPACE), "the cat sat on the mat", other)[::2] == expected


def test_without_a_separator_swaps_are_tokens():
    assert swaps(Span(), "recognise", "rekognises")[::2] == [("c", "k"), ("e", "es")]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), max_size=20).map(tuple), max_size=5), st.sampled_from([None, 0]))
def test_swaps_are_distinct_non_empty_and_closed_under_reversal(head, separator):
    found = Span(separator=separator).swaps(head)
    assert len(set(found)) == len(found)
    assert all(u and v and u != v and (v, u) in found for u, v in found)
