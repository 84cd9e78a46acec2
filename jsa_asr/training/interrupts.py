"""Turning Ctrl-C and SIGTERM into a request to checkpoint and stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that collects the signals, for the caller to act on between steps."""
    received: list[int] = []
    handlers = [signal.signal(number, lambda number, _: received.append(number)) for number in _SIGNALS]
    try:
        yield received
    finally:
        for number, handler in zip(_SIGNALS, handlers, strict=True):
            signal.signal(number, handler)
