import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsa_asr.errors import UserError
from jsa_asr.evaluation.transcript import Transcript, Word, render


def transcript(*words, duration=100.0):
    words = tuple(Word(*word, confidence=0.5) for word in words)
    return Transcript("my talk", words, " ".join(word.text for word in words), 0.75, duration)


def cues(srt):
    def seconds(clock):
        hours, minutes, rest = clock.replace(",", ".").split(":")
        return 3600 * int(hours) + 60 * int(minutes) + float(rest)

    found = re.findall(r"(\S+) --> (\S+)\n(.+?)\n\n", srt, re.DOTALL)
    return [(seconds(start), seconds(end), text) for start, end, text in found]


GREETING = transcript(("dobrý", 0.1, 0.6), ("den", 0.6, 1.25), ("ahoj", 3.0, 3.2), duration=3.5)


def test_each_format():
    assert render(GREETING, "text") == "my_talk dobrý den ahoj\n"
    assert render(GREETING, "srt") == (
        "1\n00:00:00,100 --> 00:00:01,250\ndobrý den\n\n2\n00:00:03,000 --> 00:00:03,500\nahoj\n\n"
    )
    assert render(GREETING, "vtt") == (
        "WEBVTT\n\n00:00:00.100 --> 00:00:01.250\ndobrý den\n\n00:00:03.000 --> 00:00:03.500\nahoj\n\n"
    )
    assert render(GREETING, "ctm").splitlines()[1] == "my_talk 1 0.60 0.65 den 0.500"
    record = json.loads(render(GREETING, "json"))
    assert (record["id"], record["text"], record["confidence"]) == ("my talk", "dobrý den ahoj", 0.75)
    assert record["words"][1] == {"text": "den", "start": 0.6, "end": 1.25, "confidence": 0.5}


def test_a_segment_is_placed_in_its_recording():
    segment = replace(GREETING, recording="call", offset=3599.8996, channel=1)
    assert render(segment, "ctm").startswith("call 2 3600.00 0.50 dobrý")
    assert render(segment, "srt").startswith("1\n01:00:00,000 --> 01:00:01,150\n")


def test_silence():
    assert [render(transcript(), name) for name in ("text", "srt", "vtt", "ctm")] == ["my_talk\n", "", "WEBVTT\n\n", ""]


def test_markup_stays_text():
    markup = transcript(("<i>&", 0, 1), ("-->", 1, 2), ("{\\an8}", 2, 3))
    assert "\n&lt;i&gt;&amp; --&gt; {\\an8}\n" in render(markup, "vtt")
    assert "\n＜i＞& --＞ ｛\\an8｝\n" in render(markup, "srt")


def test_a_long_cue_breaks_at_its_longest_pause():
    starts = [0.3 * i + 0.4 * (i >= 7) for i in range(14)]
    speech = transcript(*((f"word{i:03}", start, start + 0.3) for i, start in enumerate(starts)))
    assert [text.split()[0] for _, _, text in cues(render(speech, "srt"))] == ["word000", "word007"]


def test_subtitles_add_no_spaces_to_a_text_without_them():
    speech = replace(transcript(("今", 0, 1), ("天", 1, 2), ("ok", 2, 3)), text="今天 ok")
    assert cues(render(speech, "srt")) == [(0, 3, "今天 ok")]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 20), st.floats(0, 0.75), st.floats(0.02, 1)), min_size=20, max_size=60))
def test_cues_hold_every_word_and_are_readable(shapes):
    words, now = [], 0.0
    for letters, pause, length in shapes:
        words.append(("x" * letters, now + pause, now := now + pause + length))
    speech = transcript(*words, duration=now)
    found = cues(render(speech, "srt"))
    assert " ".join(text for _, _, text in found).split() == speech.text.split()
    times = [time for start, end, _ in found for time in (start, end)]
    assert times == sorted(times)
    for start, end, text in found:
        assert 0 < end - start < 7.002
        assert len(text.splitlines()) <= 2
        assert max(map(len, text.splitlines())) <= 42


def test_an_unknown_format_is_refused():
    with pytest.raises(UserError, match="text, json, srt, vtt, ctm"):
        render(GREETING, "docx")


def test_a_transcript_without_words_is_valid_json_and_never_empty_subtitles():
    bare = replace(GREETING, words=(), confidence=float("nan"))
    assert json.loads(render(bare, "json"))["confidence"] is None
    for format in ("srt", "vtt", "ctm"):
        with pytest.raises(UserError, match="words=True"):
            render(bare, format)
