import csv
import gzip
import io
import json
import shutil

import pytest
from corpora import CORPUS, audio, folder, jsonl, texts, write

from jsa_asr.data import kaldi
from jsa_asr.data.conversion import import_corpus
from jsa_asr.data.importers import read_corpus
from jsa_asr.errors import UserError

ROWS = [(key, text, seconds) for key, (text, seconds) in CORPUS.items()]


def clips(root, suffix="wav"):
    return {key: audio(root / f"{key}.{suffix}", seconds) for key, _, seconds in ROWS}


def as_kaldi(root):
    clips(root / "wav")
    write(root / "wav.scp", "".join(f"{key} wav/{key}.wav\n" for key in CORPUS))
    return write(root / "text", "".join(f"{key} {text}\n" for key, text, _ in ROWS)).parent


def as_librispeech(root):
    for key, text, seconds in ROWS:
        chapter = audio(root.joinpath(*key.split("-")[:2], f"{key}.flac"), seconds).parent
        with (chapter / f"{key[:-5]}.trans.txt").open("a") as file:
            file.write(f"{key} {text}\n")
    return root


def as_common_voice(root):
    clips(root / "clips", "mp3")
    rows = "".join(f"2\t{text}\tx\t{key[:2]}\t{key}.mp3\t\n" for key, text, _ in ROWS)
    return write(root / "validated.tsv", "up_votes\tsentence\tadded\tclient_id\tpath\tage\n" + rows).parent


def as_nemo(root):
    paths = clips(root)
    return jsonl(root / "m.json", ({"audio_filepath": str(paths[k]), "duration": s, "text": t} for k, t, s in ROWS))


def recording(key, seconds, **more):
    sources = [{"type": "file", "channels": [0], "source": f"{key}.wav"}]
    return {"id": key, "sources": sources, "sampling_rate": 16000, "duration": seconds} | more


def cut(key, seconds, supervisions, **more):
    spans = {"start": 0, "duration": seconds, "channel": 0, "supervisions": supervisions}
    return {"id": f"cut-{key}", "type": "MonoCut", "recording": recording(key, seconds)} | spans | more


def supervision(key, text, seconds, start=0):
    return {"id": key, "recording_id": key, "start": start, "duration": seconds, "channel": 0, "text": text}


def as_lhotse_cuts(root):
    clips(root)
    lines = "".join(json.dumps(cut(k, s, [supervision(k, t, s)])) + "\n" for k, t, s in ROWS)
    return write(root / "cuts.jsonl.gz", gzip.compress(lines.encode()))


def as_lhotse_manifests(root):
    clips(root)
    jsonl(root / "recordings.jsonl", (recording(key, seconds) for key, _, seconds in ROWS))
    return jsonl(root / "supervisions.jsonl", (supervision(*row) for row in ROWS)).parent


def as_sidecars(root):
    clips(root, "WAV")
    for key, text, _ in ROWS:
        write(root / f"{key}.txt", f"\ufeff{text}\r\n")
    return write(root / "._19-198-0000.WAV", "macOS").parent


def as_csv(delimiter, *header):
    def build(root):
        clips(root / "audio")
        table = io.StringIO()
        csv.writer(table, delimiter=delimiter).writerows([*header, *([f"audio/{k}.wav", t] for k, t, _ in ROWS)])
        return write(root / "metadata.csv", "\ufeff" + table.getvalue()).parent

    return build


def as_bars(root):
    clips(root / "wavs")
    return write(root / "metadata.csv", "".join(f"{key}|{text}\n" for key, text, _ in ROWS)).parent


def as_ljspeech(root):
    clips(root / "wavs")
    return write(root / "metadata.csv", "".join(f"{key}|{text.upper()}|{text}\n" for key, text, _ in ROWS)).parent


def dataset(root, names=None):
    import datasets
    import pyarrow

    paths = clips(root / "raw", "flac")
    cells = [
        {"bytes": path.read_bytes(), "path": name} for path, name in zip(paths.values(), names or paths, strict=True)
    ]
    table = pyarrow.table({"id": [7, 7, 8], "audio": cells, "transcription": [text for _, text, _ in ROWS]})
    return datasets.Dataset(table).cast_column("audio", datasets.Audio(decode=False))


def as_parquet(root, names=None, train="train-00000 [a].parquet"):
    import datasets
    import pyarrow.parquet

    # As on the hub, the schema asks for decoding, which would need torchcodec.
    data = dataset(root, names)
    features = datasets.Features(data.features | {"audio": datasets.Audio()})
    table = data.data.table.replace_schema_metadata(features.arrow_schema.metadata)
    pyarrow.parquet.write_table(table, root / train)
    pyarrow.parquet.write_table(table.slice(0, 1), root / "test-00000.parquet")
    return root


def as_saved_dataset(root):
    dataset(root).save_to_disk(root / "saved")
    return root / "saved"


LAYOUTS = {
    "kaldi": as_kaldi,
    "librispeech": as_librispeech,
    "common voice": as_common_voice,
    "nemo": as_nemo,
    "lhotse cuts": as_lhotse_cuts,
    "lhotse manifests": as_lhotse_manifests,
    "sidecars": as_sidecars,
    "commas": as_csv(",", ["file_name", "transcription"]),
    "semicolons": as_csv(";", ["Recordings of May"], [], ["File Name", "Přepis"], ["", ""]),
    "no header": as_csv(","),
    "bars": as_bars,
    "ljspeech": as_ljspeech,
    "parquet": as_parquet,
    "saved dataset": as_saved_dataset,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_imports_to_the_same_utterances(tmp_path, layout):
    import_corpus(str(LAYOUTS[layout](tmp_path / "in")), tmp_path / "out")
    assert [(u.id, u.text, u.duration) for u in kaldi.read_dir(tmp_path / "out")] == ROWS


@pytest.fixture
def read(tmp_path):
    return lambda source, **options: read_corpus(source, tmp_path / "work", **options)


def test_speakers_come_from_the_layout(tmp_path, read):
    for source in (as_librispeech(tmp_path / "a"), as_common_voice(tmp_path / "b")):
        assert [utterance.speaker for utterance in read(source)] == ["19", "19", "26"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that `datasets` loads, as it would the repository, in place of owner/speech."""
    import datasets

    def redirected(load):
        return lambda _, subset, **options: load(str(tmp_path / "hub"), subset, cache_dir=tmp_path / "cache", **options)

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    for name in ("load_dataset", "load_dataset_builder"):
        monkeypatch.setattr(datasets, name, redirected(getattr(datasets, name)))
    (tmp_path / "hub").mkdir()
    return tmp_path / "hub"


def test_a_hub_name_takes_the_split_of_its_role(tmp_path, read, hub):
    as_parquet(hub, names=["../../x.flac", None, "../../x.flac"], train="train-00000.parquet")
    shutil.rmtree(hub / "raw")
    utterances = read("owner/speech:default", role="labelled")
    assert [utterance.id for utterance in utterances] == ["00000002", "x", "x-2"]
    assert all(utterance.audio.startswith(str(tmp_path / "work")) for utterance in utterances)
    assert len(read("owner/speech", role="test")) == len(read("owner/speech@test")) == 1
    with pytest.raises(UserError, match="has the splits train, test; add @split"):
        read("owner/speech", role="dev")


def test_a_hub_dataset_of_loose_files(read, hub):
    as_csv(",", ["file_name", "text"])(hub / "train")
    audio(hub / "test/other.wav"), write(hub / "test/metadata.csv", "file_name,text\nother.wav,no\n")
    assert texts(read("owner/speech")) == {key: text for key, text, _ in ROWS}


def test_hub_splits_that_share_a_folder_stay_apart(read, hub):
    folder(hub, {"train_1": None, "train_2": None, "test_1": None})
    assert list(texts(read("owner/speech", role="unlabelled"))) == ["train_1", "train_2"]
    assert list(texts(read("owner/speech@test"))) == ["test_1"]


def test_parquet_beside_the_training_split_is_no_part_of_it(tmp_path, read):
    import pyarrow.parquet

    (root := tmp_path / "in").mkdir()
    for name in ("test", "invalidated", "train"):  # each, once added, is the best there is to train on
        table = pyarrow.Table.from_pylist([{"path": f"{name}.wav", "text": name}])
        pyarrow.parquet.write_table(table, root / f"{name}-00000-of-00001.parquet")
        assert [utterance.text for utterance in read(root, role="labelled")] == [name]


def test_a_mistyped_path_is_not_taken_for_a_hub_name(tmp_path, read, monkeypatch):
    monkeypatch.chdir(as_kaldi(tmp_path / "data").parent)
    for source in ("data/trian", "dta/train.csv", ""):
        with pytest.raises(UserError, match="no such file or folder; check the path"):
            read(source)


def test_nemo_offsets_give_stable_unique_ids(tmp_path, read):
    rows = [
        {"audio_filepath": "a/talk.wav", "duration": 1.5, "text": "one"},
        {"audio_filepath": "a/talk.wav", "offset": 1.5, "duration": 2, "text": 2},
        {"audio_filepath": "b/talk.wav", "duration": 9},
    ]
    forwards, backwards = read(jsonl(tmp_path / "1.jsonl", rows)), read(jsonl(tmp_path / "2.jsonl", rows[::-1]))
    assert forwards == backwards
    assert [(u.id, u.start, u.end, u.text) for u in forwards] == [
        ("a-talk-000000000", 0, 1.5, "one"),
        ("a-talk-000001500", 1.5, 3.5, "2"),
        ("b-talk", 0, None, None),
    ]


def test_a_supervisions_start_is_relative_to_its_cut(tmp_path, read):
    stereo = recording("r", 60, sources=[{"type": "file", "channels": [0, 1], "source": "/r.wav"}])
    cuts = [cut("r", 5, [supervision("s", "hi", 2, start=1)], start=10, channel=1, recording=stereo), cut("q", 3, [])]
    cuts.append(cut("r", 60, [supervision("t", "ho", 1)], type="MultiCut", channel=[0, 1], recording=stereo))
    assert [(u.id, u.start, u.end, u.channel, u.text) for u in read(jsonl(tmp_path / "cuts.jsonl", cuts))] == [
        ("cut-q", 0, None, None, None),
        ("s", 11, 13, 1, "hi"),
        ("t", 0, 1, 0, "ho"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", [{"id": "m", "type": "MixedCut", "tracks": []}], "mixed or transformed cut.*line 1 'm'"),
        (
            "c.jsonl",
            [cut("a", 1, [], recording=recording("a", 1, transforms=[{"name": "Speed"}]))],
            "transformed.*Speed",
        ),
        ("m.json", [{"audio_filepath": "a.wav"}, {"audio_filepath": "a.wav"}], "duplicate id.*line 2 'a'"),
        ("m.json", [{"audio_filepath": "a.wav", "offset": -1}], r"line 1 \(-1 is not a number of seconds"),
        ("m.json", [{"audio_filepath": "a.wav; touch x |"}], "line 1 .no audio file is named"),
        ("m.json", [{"sound": "a.wav", "text": "x"}], "no audio among the columns 'sound', 'text'"),
        ("m.json", '{"audio_filepath": "a.wav"}\n{"audio_f', "not a JSON object.*line 2"),
        ("m.json", '[\n{"audio_filepath": "a.wav"}]', "not one object a line"),
        ("m.csv", "file,said,note\na.wav,yes,loud\n", "columns 'file', 'said', 'note'; name that column `text`"),
        ("m.csv", "a.wav|yes|anna\n", "columns 'a.wav', 'yes', 'anna'"),
        ("m.csv", 'file,text\na.wav,"yes\nb.wav,no"\n', "unmatched quote.*line 2"),
        ("m.csv", "file,text,speaker\na.wav,yes, sir,anna\n", "not the 3 columns.*line 2"),
        ("m.csv", "file,text\na.wav,kůň\n".encode("cp1250"), "line 2.*--encoding"),
        ("m.csv", "file,text\n", "no utterances"),
        ("m.parquet", "not parquet", "not readable as Parquet"),
        ("m.xlsx", "PK", "not a layout"),
    ],
)
def test_refusals(tmp_path, read, name, content, message):
    audio(tmp_path / "a.wav")
    with pytest.raises(UserError, match=f"{name}: .*{message}") as refusal:
        read((jsonl if isinstance(content, list) else write)(tmp_path / name, content))
    assert "\n" not in str(refusal.value)


def test_commas_and_line_breaks_in_a_transcript(tmp_path, read):
    table = write(tmp_path / "m.csv", 'path,text\na.wav,yes, sir\nb.wav,"two\nlines"\nc.wav,\n')
    assert texts(read(table)) == {"a": "yes, sir", "b": "two lines", "c": None}


def test_a_spreadsheet_with_decimal_commas(tmp_path, read):
    table = write(tmp_path / "m.csv", "sep=;\r\nFile;Start;End;Text;\r\na.wav;0,5;1,25;ano, ne;\r\n;;;;\r\n")
    assert [(u.start, u.end, u.text) for u in read(table)] == [(0.5, 1.25, "ano, ne")]


def test_a_title_or_a_trailing_delimiter_without_a_header(tmp_path, read):
    audio(tmp_path / "a.wav"), audio(tmp_path / "b.wav")
    assert texts(read(write(tmp_path / "m.csv", "a|yes, sir|\nb|no|\n"))) == {"a": "yes, sir", "b": "no"}
    with pytest.raises(UserError, match=r"not the 2 columns.*line 1"):
        read(write(tmp_path / "m.csv", "Title\na|yes, sir\nb|no\n"))


def test_a_manifest_whose_texts_are_all_empty_is_untranscribed(tmp_path, read):
    rows = [{"audio_filepath": "a.wav", "text": ""}, {"audio_filepath": "b.wav", "text": "yes"}]
    assert texts(read(jsonl(tmp_path / "m.json", rows))) == {"a": "", "b": "yes"}
    assert texts(read(jsonl(tmp_path / "m.json", rows[:1]))) == {"a": None}


def test_parquet_with_decoded_audio(tmp_path):
    import pyarrow.parquet

    rows = [{"audio": {"array": [0.5] * 4000, "sampling_rate": 8000}, "text": "yes"}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert [(u.text, u.duration) for u in import_corpus(str(tmp_path / "a.parquet"), tmp_path / "out")] == [
        ("yes", 0.5)
    ]


def test_an_import_inside_its_source_is_not_read_as_the_source(tmp_path):
    for name in "ab":
        imported = import_corpus(folder(tmp_path, {name: "yes"}), tmp_path / "kaldi")
    assert texts(imported) == {"a": "yes", "b": "yes"}


def test_a_bare_folder_is_untranscribed_and_clashing_names_stay_apart(tmp_path, read):
    folder(tmp_path, {"anna/1": None, "ben/1": None, "ben/my talk": None})
    audio(tmp_path / "ben/1.flac")
    assert [(u.id, u.speaker, u.text) for u in read(tmp_path)] == [
        ("anna-1", "anna", None),
        ("ben-1.flac", "ben", None),
        ("ben-1.wav", "ben", None),
        ("my_talk", "ben", None),
    ]


def test_transcripts_may_lie_in_a_folder_of_their_own(tmp_path, read):
    folder(tmp_path, {"wav/a": None, "wav/b": None})
    write(tmp_path / "txt/a.txt", "two\nlines")
    assert texts(read(tmp_path)) == {"a": "two lines", "b": None}


def test_audio_that_the_metadata_leaves_out_is_untranscribed(tmp_path, read):
    audio(as_bars(tmp_path) / "wavs/extra.wav")
    assert texts(read(tmp_path))["extra"] is None


def test_a_folder_of_several_sets_is_refused(tmp_path, read):
    as_kaldi(tmp_path / "train"), as_kaldi(tmp_path / "test")
    with pytest.raises(UserError, match=r"several sets \(test, train\)"):
        read(tmp_path)
