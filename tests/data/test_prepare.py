import gzip
import shutil

import numpy as np
import pytest
from corpora import LoudnessDetector, audio, folder, jsonl, sound, texts, write

from jsa_asr.data import kaldi
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.prepare import input_files, prepare
from jsa_asr.data.splits import choose_dev
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError


@pytest.fixture
def stage(tmp_path):
    """Runs stage 0 on a labelled and a dev utterance, or on the sets given, and reads back what it wrote."""
    out = tmp_path / "exp"
    usual = {"labelled": folder(tmp_path / "l", {"l": "Ahoj, SVĚTE!"}), "dev": folder(tmp_path / "d", {"d": "dva"})}

    def run(**settings):
        prepare(CorpusConfig(**usual | settings), out)
        return {path.parent.name: kaldi.read_dir(path.parent) for path in out.glob("*/wav.scp")}

    return run


def test_the_layout_of_stage_0(tmp_path, stage, capsys):
    words = [write(tmp_path / "1.txt", "One.\n\n...\nTWO"), write(tmp_path / "2.gz", gzip.compress("Tři!\n".encode()))]
    sets = stage(unlabelled=folder(tmp_path / "u", {"u1": "Secret.", "u2": None}), text=words)
    assert {name: texts(utterances) for name, utterances in sets.items()} == {
        "labelled": {"l": "ahoj světe"},
        "unlabelled": {"u1": None, "u2": None},
        "dev": {"d": "dva"},
    }
    assert sets["dev"] == [Utterance("d", str(tmp_path / "d/d.wav"), text="dva", duration=0.5)]
    assert not (tmp_path / "exp/unlabelled/text").exists()
    assert (tmp_path / "exp/oracle/text").read_text() == "u1 secret\n"
    assert (tmp_path / "exp/lm.txt").read_text() == "one\ntwo\ntři\n"
    assert "unlabelled: 2 utterances, 0.00 hours" in capsys.readouterr().err

    assert set(stage()) == {"labelled", "dev"}
    assert not (tmp_path / "exp/oracle").exists()
    assert (tmp_path / "exp/lm.txt").read_text() == "ahoj světe\n"
    assert "No --text was given" in capsys.readouterr().err


def test_unlabelled_speech_alone_is_a_corpus(tmp_path, stage):
    assert set(stage(labelled=None, dev=None, unlabelled=folder(tmp_path / "u", {"u": None}))) == {"unlabelled"}
    with pytest.raises(UserError, match="pass --labelled"):
        stage(labelled=None)


def test_bad_audio_is_skipped_in_training_and_kept_for_scoring(tmp_path, stage, capsys):
    for name in "ld":
        write(tmp_path / name / f"{name}-empty.wav", "")
        audio(tmp_path / name / f"{name}-nan.wav", samples=np.full(9, np.nan), subtype="FLOAT")
        write(tmp_path / name / f"{name}-empty.txt", "lost words"), write(tmp_path / name / f"{name}-nan.txt", "x")
    sets, err = stage(), capsys.readouterr().err
    assert list(texts(sets["labelled"])) == ["l"]
    assert texts(sets["dev"]) == {"d": "dva", "d-empty": "lost words", "d-nan": "x"}
    for line in ("l-empty dropped", "l-nan dropped", "NaN", "d-empty kept, and its words will count as deleted"):
        assert line in err and line in (tmp_path / "exp/remarks.txt").read_text()


def test_a_set_with_nothing_usable_is_refused(tmp_path, stage):
    with pytest.raises(UserError, match=r"none of the 1 test utterances can be used.*no transcript"):
        stage(test=folder(tmp_path / "t", {"t": None}))


def test_held_out_audio_never_reaches_training(tmp_path, stage):
    talk = audio(tmp_path / "talk.wav", 4)
    test = jsonl(tmp_path / "test.json", [{"audio_filepath": "talk.wav", "offset": 1, "duration": 1, "text": "x"}])
    shutil.copy(talk, tmp_path / "copy.wav")
    audio(tmp_path / "recoded.flac", samples=sound("d"))
    audio(tmp_path / "l/renamed.wav", samples=sound("d")), write(tmp_path / "l/renamed.txt", "dva")
    rows = [{"id": name, "audio_filepath": name} for name in ("d/d.wav", "l/l.wav", "recoded.flac", "copy.wav")]
    rows += [{"id": f"at{t}", "audio_filepath": "talk.wav", "offset": t, "duration": 1} for t in (0, 1.5, 2)]
    sets = stage(test=str(test), unlabelled=str(jsonl(tmp_path / "u.json", rows)))
    assert list(texts(sets["labelled"])) == ["l"]
    assert list(texts(sets["unlabelled"])) == ["at0", "at2"]


def test_ids_are_unique_across_sets(tmp_path, stage):
    audio(tmp_path / "u/d.wav", 0.7), write(tmp_path / "u/d.txt", "other")
    sets = stage(unlabelled=str(tmp_path / "u"))
    assert [sets["dev"][0].id, sets["unlabelled"][0].id] == ["d", "d-2"]
    assert kaldi.read_text(tmp_path / "exp/oracle/text") == {"d-2": "other"}


def test_one_folder_with_a_few_transcripts_gives_every_set(tmp_path, stage):
    mixed = folder(tmp_path / "all", {f"u{n}": "text" if n < 7 else None for n in range(10)}, seconds=0.1)
    for unlabelled in (None, mixed):
        sets = stage(labelled=mixed, unlabelled=unlabelled, dev=None)
        assert {name: len(utterances) for name, utterances in sets.items()} == {
            "labelled": 6,
            "dev": 1,
            "unlabelled": 3,
        }
    with pytest.raises(UserError, match=r"too few.*--dev"):
        stage(dev=None)


def test_dev_is_split_by_speaker_where_there_are_enough():
    def split(speakers):
        utterances = [Utterance(f"u{n}", "/a", speaker=f"s{n % speakers}") for n in range(100)]
        chosen = choose_dev(utterances, 0.2)
        assert chosen == choose_dev(utterances[::-1], 0.2) and len(chosen) == 20
        return [{u.speaker for u in utterances if (u.id in chosen) == side} for side in (True, False)]

    assert not set.intersection(*split(10))
    assert split(2) == [{"s0", "s1"}] * 2


def test_long_recordings_are_cut_and_never_truncated(tmp_path, stage, monkeypatch, capsys):
    monkeypatch.setattr("jsa_asr.audio.pauses.VoiceDetector", LoudnessDetector)
    talk = np.concatenate([np.pad(sound(n, 10), (0, 32000)) for n in range(4)])
    audio(tmp_path / "l/talk.wav", samples=talk), write(tmp_path / "l/talk.txt", "a whole lecture")
    audio(tmp_path / "u/quiet.wav", samples=np.zeros(31 * 16000))
    sets, err = stage(unlabelled=str(tmp_path / "u")), capsys.readouterr().err
    expected = [(0, 10.25), (11.75, 22.25), (23.75, 34.25), (35.75, 46.25)]
    assert np.array([(u.start, u.end) for u in sets["unlabelled"]]) == pytest.approx(np.array(expected), abs=0.05)
    assert "talk moved to unlabelled: 48.0 s" in err and "quiet dropped: no speech" in err


def test_lm_text_is_cut_into_sentences_and_checked_for_leaks(tmp_path, stage, capsys):
    held_out = "this sentence is both in dev and in the text"
    write(tmp_path / "d/d.txt", held_out)
    write(tmp_path / "books/a.txt", "Mr. Smith left.\n" + f"{held_out}. Yes! " * 20 + "\n" + "word " * 150)
    stage(text=tmp_path / "books")
    lines = (tmp_path / "exp/lm.txt").read_text().splitlines()
    assert lines == ["mr smith left", *["yes"] * 20, " ".join(["word"] * 100), " ".join(["word"] * 50)]
    assert "the LM text holds 1 transcript of dev or test" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"missing\.txt: no text file"):
        stage(text=tmp_path / "missing.txt")
    with pytest.raises(UserError, match="no words but for dev and test transcripts"):
        stage(text=tmp_path / "d/d.txt")


def test_a_corpus_keeps_its_own_text_with_a_warning(tmp_path, stage, capsys, monkeypatch):
    held_out = write(tmp_path / "d/d.txt", "this sentence is both in dev and in the text").read_text()
    monkeypatch.setattr("jsa_asr.data.plugins.run", lambda *_: Corpus(text=[held_out]))
    stage()
    assert (tmp_path / "exp/lm.txt").read_text() == held_out + "\n"
    assert "Error rates will look too good" in capsys.readouterr().err


def test_the_users_files_are_never_replaced(tmp_path, stage):
    mine = write(tmp_path / "exp/dev/notes", "mine")
    with pytest.raises(UserError, match="not written by stage 0"):
        stage()
    assert mine.exists()
    shutil.rmtree(mine.parent)
    stage()
    with pytest.raises(UserError, match="would write over this input"):
        stage(labelled=str(tmp_path / "exp/labelled"))


def test_input_files(tmp_path):
    words = write(tmp_path / "words.txt", "")
    plugin, *rest = input_files(CorpusConfig(labelled=str(tmp_path), unlabelled="owner/name", text=[words]))
    assert (plugin.name, rest) == ("custom.py", [tmp_path, words])
