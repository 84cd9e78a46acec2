import functools
import gzip
import hashlib
import http.server
import io
import os
import re
import shutil
import tarfile
import threading
from pathlib import Path

import pytest
from corpora import audio, folder, texts, write

from jsa_asr.data import download, kaldi, plugins
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.prepare import prepare
from jsa_asr.errors import UserError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, **settings):
        prepare(CorpusConfig(name=name, **settings), Path("exp"))
        sets = {path.parent.name: texts(kaldi.read_dir(path.parent)) for path in Path("exp").glob("*/wav.scp")}
        return sets, Path("exp/lm.txt").read_text().splitlines()

    return run


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The address of a server of tmp_path/served."""
    monkeypatch.setenv("no_proxy", "*")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def tar(root, compression=""):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=f"w:{compression}") as archive:
        archive.add(root, ".")
    return content.getvalue()


def deb(name, data):
    members = [("debian-binary", b"2.0\n"), ("control.tar.xz", b"odd"), (name, data)]
    return b"!<arch>\n" + b"".join(f"{n:48}{len(c):<10}`\n".encode() + c + b"\n" * (len(c) % 2) for n, c in members)


def test_the_how_tos_examples_run(tmp_path, stage):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/new-corpus.md").read_text(), re.S)
    examples = {match[1]: block for block in blocks if (match := re.search(r"^# (local/\S+)$", block, re.M))}
    for name, code in examples.items():
        write(tmp_path / name, code)
    assert set(examples) == {"local/interviews.py", "local/radio.sh"}

    for name in ("anna_1", "ben_1", "cora_1", "cora_2"):
        audio(tmp_path / f"interviews/audio/{name}.wav")
    write(tmp_path / "interviews/transcripts.txt", "anna_1 Hello!\nben_1 Yes.\ncora_1 No.\n")
    write(tmp_path / "interviews/stories.txt", "Once upon a time.\n")
    assert stage("interviews", dir="interviews", options={"dev_speakers": ["ben"]}) == (
        {"labelled": {"anna_1": "hello", "cora_1": "no"}, "dev": {"ben_1": "yes"}, "unlabelled": {"cora_2": None}},
        ["once upon a time"],
    )
    with pytest.raises(UserError, match=r"corpus\.options\.dev_speaker: .*did you mean dev_speakers\?"):
        stage("interviews", dir="interviews", options={"dev_speaker": "ben"})

    folder(tmp_path / "radio/news", {"a": "One.", "b": "Two.", "c": "Three."})
    sets, _ = stage("radio", dir="radio", options={"show": "news"})
    assert sets["labelled"] | sets["dev"] == {"a": "one", "b": "two", "c": "three"}
    with pytest.raises(UserError, match="did you mean show"):
        stage("radio", dir="radio", options={"shows": "news"})


def test_mistakes_with_corpora_are_refused(tmp_path, stage):
    write(tmp_path / "local/failing.sh", "exit 3"), write(tmp_path / "local/blank.py", "")
    for name, settings, message in [
        ("filets", {}, "did you mean fillets"),
        ("smoke", {"options": {"dev": -1}}, r"corpus\.options\.dev: .*greater than or equal to 0"),
        ("custom", {"options": {"dev": 1}}, "it has none"),
        ("failing", {}, "exit status 3"),
        ("blank", {}, "must define prepare"),
        ("librispeech", {"dir": "local"}, "no subset there"),
        ("librispeech", {"options": {"test": "test-claen"}}, "no subset 'test-claen'"),
        ("fillets", {"dir": "local"}, r"needs the \.deb files"),
        ("commonvoice", {}, "--corpus-dir"),
    ]:
        with pytest.raises(UserError, match=message):
            stage(name, **settings)


def test_smoke_is_deterministic(stage):
    sizes = {"labelled": 3, "unlabelled": 4, "dev": 2, "test": 1, "text": 200}
    sets, text = stage("smoke", options=sizes)
    sound = Path("exp/source/dev00-0001.wav").read_bytes()
    assert {name: len(utterances) for name, utterances in sets.items()} | {"text": len(text)} == sizes
    assert len(set(" ".join(text).split())) == 25
    assert stage("smoke", options=sizes | {"labelled": 5})[0]["dev"] == sets["dev"]
    assert Path("exp/source/dev00-0001.wav").read_bytes() == sound


@pytest.fixture
def game(tmp_path):
    root = tmp_path / "game"
    games = root / "usr/share/games"
    lines = {
        "cave": [("a", "Tady je tma!", 1)],
        "keys": [("a", "Kde je klíč?", 1.1)],
        "start": [
            ("a", "Dobrý den, rybo.", 1.2),
            ("b", 'Řekl: \\"ahoj\\".', 1),
            ("digits", "Je 5 hodin.", 1),
            ("short", "Ne.", 0.3),
            ("fast", "Tohle se za tu chvilku opravdu říct nedá.", 1),
            ("mute", "Beze zvuku.", None),
        ],
    }
    for level, entries in lines.items():
        script = "".join(f'dialogId("{n}", "font_big",\n  "In (English)")\ndialogStr(\n"{t}")\n' for n, t, _ in entries)
        write(games / f"fillets-ng/script/{level}/dialogs_cs.lua", script)
        for name, _, seconds in entries:
            if seconds:
                audio(games / f"fillets-ng/sound/{level}/cs/{name}.ogg", seconds)
    write(games / "fortunes/cs/citace", "Kdo se směje,\nvyhrává. Tady je tma.\n\t\t-- Autor\n%\nKonec\n%\n")
    write(games / "fortunes/cs/klasik-sk", "Po slovensky"), write(games / "fortunes/cs/citace.dat", b"\xff")
    (games / "fortunes/cs/citace.u8").symlink_to("citace")
    return root


FILLETS = (
    {
        "labelled": {"font_big-start-a": "dobrý den rybo", "font_big-start-b": "řekl ahoj"},
        "dev": {"font_big-cave-a": "tady je tma"},
        "test": {"font_big-keys-a": "kde je klíč"},
    },
    ["kdo se směje vyhrává", "konec"],
)


def test_fillets_from_a_folder_of_contents_or_of_packages(tmp_path, stage, game):
    assert stage("fillets", dir=game) == FILLETS
    first = min("ab", key=lambda name: hashlib.sha256(f"start/{name}".encode()).hexdigest())
    assert list(stage("fillets", dir=game, options={"labelled": 1})[0]["labelled"]) == [f"font_big-start-{first}"]
    for name in ("fillets-ng-data", "fillets-ng-data-cs", "fortunes-cs"):
        write(tmp_path / f"debs/{name}_1_all.deb", deb("data.tar.xz", tar(game, "xz")))
    assert stage("fillets", dir="debs") == FILLETS


def test_fillets_by_apt(tmp_path, stage, game, monkeypatch):
    import pyarrow

    package = write(tmp_path / "package", deb("data.tar.zst", pyarrow.compress(tar(game), "zstd", asbytes=True)))
    script = f'#!/bin/sh\nshift 6\nfor name; do cp "{package}" "$name"_1_all.deb; done\n'
    write(tmp_path / "bin/apt-get", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    assert stage("fillets", options={"mirror": "file:///nowhere"}) == FILLETS


def test_fillets_without_apt_and_then_without_a_network(tmp_path, stage, game, mirror, monkeypatch):
    monkeypatch.setenv("PATH", "")
    package, source = deb("data.tar.gz", tar(game, "gz")), plugins.find("fillets").read_text()
    for place in re.findall(r'"(pool/.*)"', source):
        write(tmp_path / "served" / place, package)
    with pytest.raises(UserError, match="wrong SHA-256"):
        stage("fillets", options={"mirror": mirror})
    assert not any((tmp_path / "downloads/fillets").iterdir())
    write(tmp_path / "local/fillets.py", re.sub("[0-9a-f]{64}", hashlib.sha256(package).hexdigest(), source))
    assert stage("fillets", options={"mirror": mirror}) == FILLETS
    shutil.rmtree(tmp_path / "served")
    assert stage("fillets", options={"mirror": mirror}) == FILLETS


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(write(tmp_path / "file", "x"), "../escaped")
    with pytest.raises(UserError, match="points outside"):
        download.unpack(tmp_path / "a.tar", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "file"]


def subset(root, speakers, count=1):
    for speaker in speakers:
        keys = [f"{speaker}-1-{n}" for n in range(count)]
        for key in keys:
            audio(root / f"{speaker}/1/{key}.flac")
        write(root / f"{speaker}/1/{speaker}-1.trans.txt", "".join(f"{key} IT'S {speaker}\n" for key in keys))


def test_librispeech_from_a_folder_of_named_sets(tmp_path, stage):
    for speaker, name in enumerate(("labelled", "unlabelled", "dev")):
        subset(tmp_path / "small" / name, [speaker])
    write(tmp_path / "small/books.txt.gz", gzip.compress(b"A BOOK\n"))
    assert stage("librispeech", dir="small") == (
        {"labelled": {"0-1-0": "it's 0"}, "unlabelled": {"1-1-0": None}, "dev": {"2-1-0": "it's 2"}},
        ["a book"],
    )


def test_librispeech_takes_its_minutes_past_a_bad_file(tmp_path, stage):
    subset(tmp_path / "small/labelled", [1], count=3), subset(tmp_path / "small/dev", [2])
    write(tmp_path / "small/labelled/1/1/1-1-0.flac", "")
    write(tmp_path / "small/books.txt.gz", gzip.compress(b"A BOOK\n"))
    sets, _ = stage("librispeech", dir="small", options={"labelled_minutes": 1})
    assert list(sets["labelled"]) == ["1-1-1", "1-1-2"]


def test_librispeech_downloads_and_takes_minutes_from_every_speaker(tmp_path, stage, mirror):
    for name, speakers in {"train-clean-100": [1, 2], "dev-clean": [3]}.items():
        subset(tmp_path / name / "LibriSpeech" / name, speakers, count=3)
        write(tmp_path / f"served/12/{name}.tar.gz", tar(tmp_path / name, "gz"))
    write(tmp_path / "served/11/librispeech-lm-norm.txt.gz", gzip.compress(b"A\nB\nC\n"))
    options = {"unlabelled": [], "test": [], "labelled_minutes": 1 / 60, "text_sentences": 20_000_000, "mirror": mirror}
    sets, text = stage("librispeech", options=options)
    assert sorted(sets["labelled"].values()) == ["it's 1", "it's 2"]
    assert (len(sets["unlabelled"]), len(sets["dev"]), text) == (4, 3, ["a", "c"])


def test_common_voice_keeps_held_out_clips_speakers_and_sentences_from_training(tmp_path, stage):
    root = tmp_path / "release/cs"
    clips = {"train": "anna", "dev": "ben", "test": "cora", "more": "anna", "again": "cora"}
    tables = {name: [name] for name in ("train", "dev", "test")} | {"validated": clips, "other": []}
    for table, names in tables.items():
        rows = "".join(f'{clips[name]}\t{audio(root / f"clips/{name}.mp3").name}\t"Say {name}\n' for name in names)
        write(root / f"{table}.tsv", "client_id\tpath\tsentence\n" + rows)
    write(root / "validated_sentences.tsv", "sentence_id\tsentence\n1\tSay test.\n2\tSay more!\n3\tUnread.\n")
    write(tmp_path / "release/sk/train.tsv", "")
    expected = {
        "labelled": {"train": "say train"},
        "unlabelled": {"more": None},
        "dev": {"dev": "say dev"},
        "test": {"test": "say test"},
    }
    assert stage("commonvoice", dir="release", language="cs") == (expected, ["unread"])
    sets, _ = stage("custom", **dict.fromkeys(expected, str(root)))
    assert sets == expected | {"unlabelled": {"again": None, "more": None}}
