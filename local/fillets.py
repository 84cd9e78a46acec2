"""Czech: the voiced dialogue of the game Fish Fillets NG (GPL), with Debian's Czech fortunes as unpaired text.

--corpus-dir takes a folder with the three .deb files, or with their contents (usr/share/games/…).
"""

import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import soundfile
from pydantic import NonNegativeInt

from jsa_asr.console import say
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.download import fetch, unpack
from jsa_asr.data.splits import fixed_order
from jsa_asr.data.text import normalise
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError
from jsa_asr.settings import Settings

# Package -> its place in a Debian archive, and its SHA-256.
PACKAGES = {
    "fillets-ng-data": (
        "pool/main/f/fillets-ng-data/fillets-ng-data_1.0.1-1.1_all.deb",
        "25de89afd8b1adf7bcace8290248a6a22c89cd42300317e69000e162c032cf84",
    ),
    "fillets-ng-data-cs": (
        "pool/main/f/fillets-ng-data/fillets-ng-data-cs_1.0.1-1.1_all.deb",
        "3ecef99b9456f1c80c9625c6f2418642b52d58e7167a46bad7a412db17991b14",
    ),
    "fortunes-cs": (
        "pool/main/f/fortunes-cs/fortunes-cs_2.0.9-1.1_all.deb",
        "5a38a15bcd58c6a2f777a1f2db8d51da901bc3d0147b2db3597c8a1b78acb447",
    ),
}
SUBTITLES = "usr/share/games/fillets-ng/script"
SOUND = "usr/share/games/fillets-ng/sound"
FORTUNES = "usr/share/games/fortunes/cs"

DEV_LEVELS = {"atlantis", "briefcase", "cave", "duckie", "labyrinth", "windoze"}
TEST_LEVELS = {
    "alibaba", "broom", "cancan", "columns", "engine", "grail", "hole", "keys", "pavement", "puzzle", "society",
    "steel", "wreck",
}  # fmt: skip

CZECH = re.compile("[a-záčďéěíňóřšťúůýž ]+")
_STRING = r'"((?:[^"\\]|\\.)*)"'
DIALOG = re.compile(
    rf"dialogId\(\s*{_STRING}\s*,\s*{_STRING}\s*,\s*{_STRING}\s*\)\s*dialogStr\(\s*{_STRING}\s*\)", re.S
)


class Options(Settings):
    labelled: NonNegativeInt = 180  # utterances; the other training utterances are unlabelled
    mirror: str = "https://deb.debian.org/debian"  # for machines without apt


def prepare(config: CorpusConfig, work_dir: Path) -> Corpus:
    options = Options(**config.options)
    subtitles, sound, fortunes = _unpacked(config, options)
    train: list[Utterance] = []
    dev: list[Utterance] = []
    test: list[Utterance] = []
    for level, _, utterance in sorted(
        _dialogue(subtitles, sound), key=lambda line: fixed_order(f"{line[0]}/{line[1]}")
    ):
        (dev if level in DEV_LEVELS else test if level in TEST_LEVELS else train).append(utterance)
    labelled, unlabelled = train[: options.labelled], train[options.labelled :]
    hidden = {utterance.text for utterance in unlabelled + dev + test}
    return Corpus(labelled, unlabelled, dev, test, _sentences(fortunes, hidden))


def _dialogue(subtitles: Path, sound: Path) -> Iterator[tuple[str, str, Utterance]]:
    for script in sorted(subtitles.glob("*/*dialogs_cs.lua")):
        level = script.parent.name
        for name, font, _, subtitle in DIALOG.findall(script.read_text(encoding="utf-8")):
            audio, text = sound / level / "cs" / f"{name}.ogg", normalise(subtitle.replace("'", " ").replace("’", " "))
            if audio.is_file() and CZECH.fullmatch(text):
                duration = soundfile.info(audio).duration
                if 0.5 <= duration <= 12 and len(text) <= 22 * duration:
                    speaker = font or "unknown"
                    yield level, name, Utterance(f"{speaker}-{level}-{name}", str(audio), speaker=speaker, text=text)


def _sentences(fortunes: Path, hidden: Collection[str | None]) -> Iterator[str]:
    for path in sorted(fortunes.iterdir()):
        if path.is_symlink() or not path.is_file() or path.suffix in (".dat", ".u8") or path.name == "klasik-sk":
            continue
        unattributed = re.sub(r"(?m)^[ \t]+--.*$", "", path.read_text(encoding="utf-8"))
        for sentence in re.split(r"(?m)^%$|[.!?]+[\"“]?\s", unattributed):
            if CZECH.fullmatch(text := normalise(sentence)) and text not in hidden:
                yield text


def _unpacked(config: CorpusConfig, options: Options) -> list[Path]:
    """The folders of the subtitles, the sound and the fortunes."""
    parts = (SUBTITLES, SOUND, FORTUNES)
    if config.dir and all((config.dir / part).is_dir() for part in parts):
        return [config.dir.absolute() / part for part in parts]
    home = config.downloads.absolute() / "fillets"
    if missing := [name for name in PACKAGES if not (home / name).exists()]:
        if not config.dir:
            _download(missing, home, options.mirror)
        debs = [_deb(config.dir or home, name) for name in missing]
        if not all(debs):
            raise UserError(
                f"{config.dir or home}: it needs the .deb files of {', '.join(PACKAGES)}, or their contents"
            )
        with ThreadPoolExecutor() as pool:
            list(pool.map(unpack, debs, [home / name for name in missing], [_is_needed] * len(missing)))
    return [home / name / part for name, part in zip(PACKAGES, parts, strict=True)]


def _is_needed(member: PurePosixPath) -> bool:
    return member.name.endswith("dialogs_cs.lua") or member.parent.name == "cs"


def _deb(folder: Path, package: str) -> Path | None:
    return max(folder.glob(f"{package}_*.deb"), default=None)


def _download(packages: list[str], home: Path, mirror: str) -> None:
    if (absent := [name for name in packages if not _deb(home, name)]) and shutil.which("apt-get"):
        _apt_download(absent, home)
    for name in packages:
        if not _deb(home, name):
            place, sha256 = PACKAGES[name]
            fetch(f"{mirror.rstrip('/')}/{place}", home / PurePosixPath(place).name, sha256)


def _apt_download(packages: list[str], home: Path) -> None:
    """With its lists and cache in a folder of ours, apt needs no root and installs nothing."""
    scratch = home / "apt"
    for folder in ("lists/partial", "cache"):
        (scratch / folder).mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}/cache"]
    say(f"Downloading {', '.join(packages)} with apt-get")
    # `update` fails when any one source does, which need not be the source of these packages.
    subprocess.run([*apt, "update"], capture_output=True, check=False)
    result = subprocess.run([*apt, "download", *packages], cwd=scratch, capture_output=True, text=True, check=False)
    if result.returncode:
        say(f"apt-get failed ({result.stderr.strip().rpartition(chr(10))[2]}); trying HTTPS")
    else:
        for deb in scratch.glob("*.deb"):
            deb.rename(home / deb.name)
    shutil.rmtree(scratch)
