import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsa_asr.data.text import normalise, written_without_spaces


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (unicodedata.normalize("NFD", "Příliš ŽLUŤOUČKÝ"), "příliš žluťoučký"),
        ("Well,\u00a0well-known…\t(No. 42)!", "well well known no 42"),
        ("'Don’t,' said O`Neil’s dogs’ м\u02bcяч", "don't said o'neil's dogs м'яч"),
        ("\ufeffsoft\u00adhyphen\u200bgap \u200f", "softhyphen gap"),
        ("हिन्दी में। น้ำแข็ง", "हिन्दी में น้ำแข็ง"),
        ("他说‘好’吧。", "他说 好 吧"),
        ("می\u200cروم \u200c", "می\u200cروم"),
        ("İstanbul Straße ΟΔΟΣ", "istanbul straße οδος"),
        ("❤️ ... _", ""),
    ],
)
def test_normalise(text, expected):
    assert normalise(text) == expected


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.text() | st.text("aIİJΣ好ก1'’ʼ´ .\u0301\u0307\u030c\u0338=\u200c\u200d\u00ad\u034f"))
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


def test_written_without_spaces():
    assert written_without_spaces(["今天天气很好", "ok 好的"])
    assert written_without_spaces(["น้ำแข็ง"])
    assert not written_without_spaces(["हिन्दी में", "오늘 날씨", "tokyo 東京"])
    assert not written_without_spaces([])
