"""Fetching and unpacking archives, so that an interrupted run leaves nothing that looks finished."""

import hashlib
import http.client
import lzma
import shutil
import tarfile
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

lazy import pyarrow

from jsa_asr import files
from jsa_asr.console import progress, say
from jsa_asr.errors import UserError

MEBIBYTE = 2**20


def fetch(url: str, path: Path, sha256: str | None = None) -> Path:
    """Download to `path`, unless it is there already."""
    if path.exists():
        return path
    say(f"Downloading {url}")
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=60) as reply, files.replacing(path) as scratch:
            size = int(reply.headers.get("Content-Length", 0))
            with scratch.open("wb") as file:
                for block in progress(iter(lambda: reply.read(MEBIBYTE), b""), "MiB", size // MEBIBYTE + 1):
                    file.write(block)
                    digest.update(block)
            if scratch.stat().st_size < size:
                raise OSError("the connection closed early")
            if sha256 not in (None, digest.hexdigest()):
                raise OSError("wrong SHA-256")
    except (OSError, http.client.HTTPException) as error:
        raise UserError(f"{url}: download failed ({error}); try again, or save it yourself as {path}") from None
    return path


def unpack(archive: Path, folder: Path, wanted: Callable[[PurePosixPath], bool] = lambda _: True) -> Path:
    """Unpack the regular files of a tar archive or a Debian package as `folder`, unless it is there already."""
    if folder.exists():
        return folder
    say(f"Unpacking {archive}")
    scratch = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        with _open_tar(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts:
                    raise tarfile.TarError(f"{member.name!r} points outside the archive")
                if member.isreg() and wanted(name) and (content := tar.extractfile(member)):
                    (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                    with (scratch / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
        scratch.rename(folder)
    except (tarfile.TarError, lzma.LZMAError, zlib.error, EOFError) as error:
        raise UserError(f"{archive}: damaged archive ({error}); delete it and fetch it again") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return folder


@contextmanager
def _open_tar(archive: Path) -> Iterator[tarfile.TarFile]:
    with archive.open("rb") as file:
        stream = _debian_data(file) if archive.suffix == ".deb" else file
        with tarfile.open(fileobj=stream, mode="r|*") as tar:
            yield tar


def _debian_data(file: IO[bytes]) -> IO[bytes]:
    """A package is an `ar` archive: each member has a 60-byte header with its name and size, and is padded to even."""
    if file.read(8) == b"!<arch>\n":
        while (header := file.read(60))[48:58].strip().isdigit():
            size = int(header[48:58])
            if header.startswith(b"data.tar.zst"):  # Ubuntu's
                return pyarrow.CompressedInputStream(pyarrow.BufferReader(file.read(size)), "zstd")
            if header.startswith(b"data.tar"):
                return file
            file.seek(size + size % 2, 1)
    raise tarfile.TarError("not a Debian package")
