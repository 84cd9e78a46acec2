"""Running `jsa-asr` in the test's own process, which spares each call the import of torch."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

from jsa_asr.cli import main


class Result(NamedTuple):
    failed: bool
    out: str
    err: str


def jsa_asr(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["jsa-asr", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    out.seek(0)
    return Result(bool(code), out.read(), err.getvalue() + (f"{code}\n" if isinstance(code, str) else ""))


def refusal(*arguments):
    """The one line with which the command fails."""
    result = jsa_asr(*arguments)
    assert result.failed and result.err.count("\n") == 1, result
    return result.err
