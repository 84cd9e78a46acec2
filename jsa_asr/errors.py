"""The error that users see as one line, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something the user can mend. The message names the file, the line or id, the cause and the remedy."""


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The remedy for a mistyped word, if a known one is like it."""
    matches = difflib.get_close_matches(word, sorted(known), 1, likeness)
    return f"did you mean {matches[0]}?" if matches else None
