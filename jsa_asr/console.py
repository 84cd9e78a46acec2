"""Messages and progress bars, on standard error so that standard output holds only results."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def _speaks() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(message: str) -> None:
    """Print a line once, however many ranks run."""
    if _speaks():
        print(message, file=sys.stderr, flush=True)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate under a bar with the time left. A log file gets a line a minute instead."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 60
    yield from tqdm(
        items,
        description,
        total,
        leave=False,
        disable=not _speaks(),
        mininterval=interval,
        maxinterval=interval,
        delay=interval,
        dynamic_ncols=True,
    )
