import sys

import pytest
from corpora import audio, folder, jsonl, texts, write

from jsa_asr import cli
from jsa_asr.data import kaldi


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jsa-asr", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, *capsys.readouterr()

    return run


def test_import_lists_what_it_drops_and_can_be_repeated(tmp_path, run):
    source = folder(tmp_path / "in", {"a": "One!", "b": "two"}, seconds=18)
    write(tmp_path / "in/c.wav", "")
    code, out, err = run("import", source, tmp_path / "out")
    assert code == 0 and "2 utterances, 0.01 hours, 2 speakers" in out
    assert "c dropped" in err and "empty file" in err
    assert texts(kaldi.read_dir(tmp_path / "out")) == {"a": "One!", "b": "two"}
    assert run("import", folder(tmp_path / "other", {"d": None}), tmp_path / "out")[0] == 0
    assert texts(kaldi.read_dir(tmp_path / "out")) == {"d": None}


def test_import_overwrites_neither_its_source_nor_other_files(tmp_path, run):
    source = folder(tmp_path / "in", {"a": "one"})
    run("import", source, tmp_path / "out")
    assert "holds the source" in run("import", tmp_path / "out", tmp_path / "out")[0]
    assert "holds the source" in run("import", source, tmp_path)[0]
    mine = write(tmp_path / "mine/text", "a my only copy\n")
    assert "no import wrote" in run("import", source, mine.parent)[0]
    assert mine.read_text() == "a my only copy\n"


def test_import_keeps_transcripts_that_were_corrected_by_hand(tmp_path, run):
    source = folder(tmp_path / "in", {"a": "one"})
    run("import", source, tmp_path / "out")
    write(tmp_path / "out/text", "a won\n")
    assert "no import wrote" in run("import", source, tmp_path / "out")[0]
    assert (tmp_path / "out/text").read_text() == "a won\n"


def test_an_id_never_becomes_a_path(tmp_path, run):
    manifest = jsonl(tmp_path / "in/m.json", [{"id": "../../x", "audio_filepath": str(audio(tmp_path / "in/a.wav"))}])
    run("import", manifest, tmp_path / "out/deep")
    assert [utterance.id for utterance in kaldi.read_dir(tmp_path / "out/deep")] == ["../../x"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_validate_reports_every_problem_in_one_pass(tmp_path, run):
    audio(tmp_path / "a.wav", 36)
    write(tmp_path / "wav.scp", "a a.wav\na a.wav\ngone gone.wav\nshell cat a.wav |\n")
    write(tmp_path / "segments", "ok a 0 36\nlate a 1 40\nback a 2 1\ng gone 0 1\ns shell 0 1\n")
    write(tmp_path / "text", b"ok fine\nlate k\xf9\xf2\nghost boo\n")
    write(tmp_path / "utt2spk", "ok anna\nlate anna\nback anna\ng anna\n")
    write(tmp_path / "utt2dur", "ok 3\n")
    code, out, _ = run("validate", tmp_path)
    for expected in [
        "wav.scp: line 2 'a': duplicate id",
        "text: line 2: not UTF-8",
        "line 3 'ghost': id without audio",
        "line 3 'back': segment that does not end after its start",
        "'s': id without a speaker",
        "--allow-shell",
        "gone.wav): no such file",
        "the segment ends at 40 s, the recording at 36 s",
        "3 s stated, 36 s decoded",
        "1 utterance over 30 s",
        "1 utterance, 0.01 hours, 1 speaker",
    ]:
        assert expected in out
    assert code.endswith("9 problems, listed above")


def test_validate_passes_a_sound_corpus_and_can_skip_the_audio(tmp_path, run):
    assert run("validate", folder(tmp_path / "in", {"a": "one"}))[0] == 0
    manifest = jsonl(tmp_path / "m.json", ({"audio_filepath": f"/x/{n}.wav", "duration": 3.6} for n in range(2000)))
    code, out, _ = run("validate", manifest, "--no-audio")
    assert code == 0 and "2,000 utterances, 2.00 hours" in out
