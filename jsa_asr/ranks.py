"""This process's place among those that torchrun started. Alone, it is rank 0 of 1 and torch is not needed."""

import os
from collections.abc import Sequence

lazy import torch.distributed


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def leads() -> bool:
    """Whether this is the rank that speaks and writes what all ranks share."""
    return rank() == 0


def share[T](items: Sequence[T]) -> Sequence[T]:
    """This rank's part of work that every rank knows."""
    return items[rank() :: count()]


def gather[T](value: T) -> list[T]:
    """Every rank's value, in rank order. Waits for them all."""
    values = [value] * count()
    if count() > 1:
        torch.distributed.all_gather_object(values, value)
    return values


def gather_shares[T](mine: Sequence[T]) -> list[T]:
    """Undo `share`: the results of all ranks, in the order of the work."""
    shares = gather(mine)
    return [shares[index % count()][index // count()] for index in range(sum(map(len, shares)))]


def barrier() -> None:
    gather(None)
