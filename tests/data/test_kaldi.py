import gzip
import os
import subprocess
import unicodedata

import pytest
from corpora import audio, texts, write

from jsa_asr.data import kaldi, lines
from jsa_asr.data.utterance import UniqueIds, Utterance
from jsa_asr.errors import UserError


@pytest.fixture
def data(tmp_path):
    write(tmp_path / "wav.scp", "a /x/a.wav\nb /x/b b.wav\n")
    return tmp_path


def test_untidy_files_read_as_clean_ones(tmp_path):
    write(tmp_path / "wav.scp", '\ufeffb\t"/x/b b.wav" \r\n\r\n  a    /x/a.wav')
    write(tmp_path / "text", "\ufeffb\tdva   tři\r\n \r\na jedna\u2028a půl\r\n")
    assert kaldi.read_dir(tmp_path) == [
        Utterance("a", "/x/a.wav", speaker="a", text="jedna a půl"),
        Utterance("b", "/x/b b.wav", speaker="b", text="dva tři"),
    ]


def test_an_id_alone_is_an_empty_transcript_and_no_text_is_none(data):
    assert texts(kaldi.read_dir(data)) == {"a": None, "b": None}
    write(data / "text", "a\n")
    assert texts(kaldi.read_dir(data)) == {"a": "", "b": None}


def test_segments(data):
    write(data / "segments", "s1 a 0.5 -1\ns2 a 1 -1.0 1\ns3 b 1 2.5 A\n")
    assert [(u.audio, u.start, u.end, u.channel, u.duration) for u in kaldi.read_dir(data)] == [
        ("/x/a.wav", 0.5, None, None, None),
        ("/x/a.wav", 1, None, 1, None),
        ("/x/b b.wav", 1, 2.5, 0, 1.5),
    ]


@pytest.mark.parametrize("line", ["s a 1", "s a 1,5 2", "s a nan 2", "s a 2 1", "s c 0 1", "s a 0 1 -1", "s a 0 1 0 0"])
def test_a_faulty_segment_is_refused_by_line(data, line):
    write(data / "segments", f"fine a 0 1\n{line}\n")
    with pytest.raises(UserError, match=r"segments: .*line 2 's'"):
        kaldi.read_dir(data)


def test_relative_paths_are_looked_for_here_then_beside_then_in_the_parent(tmp_path, monkeypatch):
    here, data = tmp_path / "here", tmp_path / "corpus" / "train"
    for path in (here / "a", data / "a", data / "b", data.parent / "b", data.parent / "w" / "č c"):
        write(path, "")
    write(data / "wav.scp", f"a a\nb b\nc w/č c\nd w\\č c\ne {unicodedata.normalize('NFD', 'w/č c')}\n")
    monkeypatch.chdir(here)
    expected = [here / "a", data / "b", *[data.parent / "w" / "č c"] * 3]
    assert [utterance.audio for utterance in kaldi.read_dir(data)] == list(map(str, expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a x\n" * 6, r"text: duplicate id \(5 in all: line 2 'a', line 3 'a', line 4 'a', …\)"),
        ("a x\nc x\nd x\n", r"text: id without audio \(2 in all: line 2 'c', line 3 'd'\)"),
        ("a x\nb kůň\n".encode("cp1250"), r"text: not UTF-8 text .*line 2.*--encoding"),
        ("a x\n".encode("utf-16"), r"text: line 1 is not UTF-8 text.*--encoding"),
    ],
)
def test_refusals_name_the_file_the_lines_and_the_cause(data, text, message):
    write(data / "text", text)
    with pytest.raises(UserError, match=message):
        kaldi.read_dir(data)


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16"])
def test_a_named_encoding_is_used(tmp_path, encoding):
    assert kaldi.read_text(write(tmp_path / "text", "a kůň\n".encode(encoding)), encoding) == {"a": "kůň"}


def test_input_past_a_limit_is_refused(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(lines.MAX_MANIFEST_BYTES + 1)
    with pytest.raises(UserError, match="limit of 2 GiB"):
        kaldi.read_text(tmp_path / "large")
    with pytest.raises(UserError, match="line 2 is longer than the limit of 10,000,000"):
        kaldi.read_text(write(tmp_path / "long", "a\n" + "x" * (lines.MAX_LINE_CHARACTERS + 1)))
    packed = gzip.compress(b"line\n" * 1000)
    with pytest.raises(UserError, match="larger than the limit"):
        list(lines.numbered_lines(write(tmp_path / "a.gz", packed), max_bytes=1000))
    with pytest.raises(UserError, match="damaged gzip"):
        list(lines.numbered_lines(write(tmp_path / "b.gz", packed[:-10])))


def test_what_is_written_reads_back_and_is_sorted_for_kaldi(tmp_path):
    utterances = [
        Utterance("B", "/one/r.wav", 0, 1.25, None, "s2", "", 1.25),
        Utterance("a", "/two/r.wav", 2, None, 1, "s1", "<script> é"),
        Utterance("a-1", "sox x.wav -t wav - |", speaker="s1", duration=3),
        Utterance("ž", "/one/r.wav", 2, 3, None, "s2", "x", 1),
    ]
    kaldi.write_dir(tmp_path, reversed(utterances))
    assert kaldi.read_dir(tmp_path) == utterances
    assert (tmp_path / "spk2utt").read_text() == "s1 a a-1\ns2 B ž\n"
    for name in kaldi.FILES:
        subprocess.run(["sort", "--check", tmp_path / name], env=os.environ | {"LC_ALL": "C"}, check=True)


def test_a_rewrite_keeps_no_stale_file(tmp_path):
    kaldi.write_dir(tmp_path, [Utterance("a", "/a.wav", 1, 2, text="x", duration=1)])
    kaldi.write_dir(tmp_path, [Utterance("b", "/b.wav")])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["spk2utt", "utt2spk", "wav.scp"]


def test_a_line_break_in_a_path_cannot_forge_an_entry(tmp_path):
    with pytest.raises(UserError, match="line break"):
        kaldi.write_dir(tmp_path / "out", [Utterance("a", str(audio(tmp_path / "a\nb.wav")))])


def test_unique_ids():
    ids = UniqueIds()
    assert [ids.claim(name) for name in ("a", "a-2", "a", "a", "a-3")] == ["a", "a-2", "a-3", "a-4", "a-3-2"]
