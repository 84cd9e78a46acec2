"""How inner loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Numba's `njit` without the GIL, cached on disk where that is possible."""
    try:
        return njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # neither the package nor the home folder is writable, as in many containers
        return njit(nogil=True, **options)(function)
