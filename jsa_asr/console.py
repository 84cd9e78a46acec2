"""Messages and progress bars, on standard error so that standard output holds only results."""

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any

lazy from tqdm import tqdm

from jsa_asr import ranks


def say(message: str, every_rank: bool = False) -> None:
    """Print a line once however many ranks run, unless it is about this rank's own work."""
    if every_rank or ranks.leads():
        print("\r\x1b[K" * sys.stderr.isatty() + message, file=sys.stderr, flush=True)  # over any bar


def progress_bar(description: str, total: float | None, done: float = 0, items: Iterable[Any] | None = None) -> Any:
    """A tqdm bar with the time left. A log file gets a line a minute instead."""
    terminal = sys.stderr.isatty()
    interval = 0.2 if terminal else 60
    bounded = total or isinstance(items, Sized)
    shown = "{l_bar}{bar}| {elapsed}, {remaining} left" if bounded else "{desc}: {n_fmt}, {elapsed}"
    return tqdm(
        items,
        description,
        total,
        initial=done,
        bar_format=shown if terminal else shown.replace("{bar}|", "") + "\n",
        leave=not terminal,
        disable=not ranks.leads(),
        mininterval=interval,
        maxinterval=interval,
        delay=interval,
        dynamic_ncols=terminal,
    )


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    yield from progress_bar(description, total, items=items)
