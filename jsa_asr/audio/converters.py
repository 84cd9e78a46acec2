"""The programs that decode what libsndfile cannot: wav.scp commands, and ffmpeg."""

import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import PurePath
from typing import IO

from jsa_asr.errors import UserError

KNOWN = ("sox", "flac", "ffmpeg", "sph2pipe")
OVERWRITING = {("ffmpeg", "-y"), ("sox", "--clobber"), ("flac", "--delete-input-file")}


class ConverterError(Exception):
    """A converter ran and failed."""


def pipe_commands(pipe: str, allow_shell: bool) -> list[list[str]]:
    """The commands of a wav.scp entry, each to be fed by the one before."""
    script = pipe.removesuffix("|").strip()
    if allow_shell:
        return [["bash", "-c", script]]
    refusal = UserError(
        f"wav.scp: `{pipe[:200]}` needs a shell, and only plain calls of {', '.join(KNOWN)} run without one; "
        "pass --allow-shell if you trust this corpus"
    )
    lexer = shlex.shlex(
        script.replace("2>/dev/null", "").replace("2> /dev/null", ""), posix=True, punctuation_chars=True
    )
    lexer.whitespace_split, lexer.commenters = True, ""
    commands: list[list[str]] = [[]]
    try:
        words = list(lexer)
    except ValueError:
        raise refusal from None
    for word in words:
        if word == "|":
            commands.append([])
        # sox hands a file name that starts with "|" to a shell, and a URL to wget.
        elif not word.strip("();<>|&") or word.startswith("|") or any(mark in word for mark in ("$", "`", "://")):
            raise refusal
        else:
            commands[-1].append(word)
    for command in commands:
        if not command or (name := PurePath(command[0]).name) not in KNOWN:
            raise refusal
        if not shutil.which(name):
            raise UserError(f"wav.scp: `{pipe[:200]}` needs {name}, which is not on the PATH; install it or add it")
        command[0] = name  # the installed program, never one that came with the corpus
        # A converter's audio goes to standard output, so it has no business replacing a file.
        command[1:] = [word for word in command[1:] if (name, word) not in OVERWRITING]
        if name == "sox":
            command.insert(1, "--no-clobber")
    return commands


def ffmpeg_commands(path: str, rate: int) -> list[list[str]]:
    # AU, because a stream of it needs no length in its header.
    output = ["-vn", "-ar", str(rate), "-c:a", "pcm_f32be", "-f", "au", "-"]
    return [["ffmpeg", "-nostdin", "-v", "warning", "-protocol_whitelist", "file", "-i", f"file:{path}", *output]]


def run(commands: list[list[str]], output: IO[bytes]) -> str:
    """Run a pipeline into the file `output`, and return its messages."""
    with tempfile.TemporaryFile() as log:
        processes: list[subprocess.Popen[bytes]] = []
        for command in commands:
            source = processes[-1].stdout if processes else None
            sink = output if command is commands[-1] else subprocess.PIPE
            processes.append(subprocess.Popen(command, stdin=source or subprocess.DEVNULL, stdout=sink, stderr=log))
            if source:
                source.close()
        codes = [process.wait() for process in processes]
        log.seek(0)
        messages = log.read().decode(errors="replace").strip() or "no message"
    for command, code in zip(commands, codes, strict=True):
        # A later command that needs only the start of the audio closes the pipe on the earlier one.
        closed_on = command is not commands[-1] and (code == -signal.SIGPIPE or "Broken pipe" in messages)
        if code and not closed_on:
            raise ConverterError(f"{command[0]} failed ({messages.splitlines()[-1].strip()[:200]})")
    output.seek(0)
    return messages
