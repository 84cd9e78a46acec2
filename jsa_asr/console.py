"""Messages and progress bars, on standard error so that standard output holds only results."""

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

from jsa_asr import ranks

T = TypeVar("T")


def say(message: str) -> None:
    """Print a line once, however many ranks run."""
    if ranks.leads():
        from tqdm import tqdm

        tqdm.write(message, sys.stderr)


def progress_bar(description: str, total: float | None, done: float = 0, items: Iterable[Any] | None = None) -> Any:
    """A tqdm bar with the time left. A log file gets a line a minute instead."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 60
    return tqdm(
        items,
        description,
        total,
        initial=done,
        bar_format="{l_bar}{bar}| {elapsed}, {remaining} left" if total or isinstance(items, Sized) else None,
        leave=False,
        disable=not ranks.leads(),
        mininterval=interval,
        maxinterval=interval,
        delay=interval,
        dynamic_ncols=True,
    )


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    yield from progress_bar(description, total, items=items)
