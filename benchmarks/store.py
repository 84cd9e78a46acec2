"""A full read-and-rewrite epoch of the latent store, beside LMDB doing the same, each in a process of its own.

    python benchmarks/store.py 1000000 10000000

Each utterance has 100 tokens and a chain's counters. Both sides hand every utterance's tokens to Python, take new
ones back, commit in groups of one shard, and are safe on disk when the epoch ends.
"""

import argparse
import resource
import struct
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from jsa_asr.store.latents import LatentShard, LatentStore

SHARD, TOKENS = 1024, 100
COUNTERS = struct.Struct("?dqqd")


def new_shards(utterances: int):
    rng = np.random.default_rng(0)
    for first in range(0, utterances, SHARD):
        ids = [f"speaker-{number:010d}" for number in range(first, min(first + SHARD, utterances))]
        numbers = {name: np.zeros(len(ids)) for name in ("log_target", "log_head")}
        counts = {name: np.zeros(len(ids), np.int64) for name in ("visits", "stays")}
        tokens = list(rng.integers(2, 60, (len(ids), TOKENS), np.int32))
        yield LatentShard(ids, tokens, {"started": np.ones(len(ids), bool), **numbers, **counts})


def ours(folder: Path, utterances: int) -> float:
    store = LatentStore(folder, None, "tokens")
    store.adopt(map(store.write, new_shards(utterances)))
    manifest = store.commit()
    del store

    started = time.perf_counter()
    store = LatentStore(folder, manifest)
    for key in np.random.default_rng(1).permutation(list(store.shards)):
        shard = store.read(key)
        columns = shard.columns | {"visits": shard.columns["visits"] + 1}
        store.adopt([store.write(LatentShard(shard.ids, [tokens[::-1] for tokens in shard.tokens], columns))])
    store.remove_old_generations(store.commit())
    return time.perf_counter() - started


def theirs(folder: Path, utterances: int) -> float:
    import lmdb

    database, firsts = lmdb.open(str(folder), map_size=1 << 40, sync=False), []
    for shard in new_shards(utterances):
        firsts.append(shard.ids[0].encode())
        with database.begin(write=True) as transaction:
            values = (COUNTERS.pack(True, 0, 0, 0, 0) + tokens.astype(np.uint8).tobytes() for tokens in shard.tokens)
            transaction.cursor().putmulti(zip(map(str.encode, shard.ids), values, strict=True), append=True)
    database.sync(True)

    started = time.perf_counter()
    for number in np.random.default_rng(1).permutation(len(firsts)):
        with database.begin(write=True) as transaction:
            cursor, rewritten = transaction.cursor(), []
            cursor.set_key(firsts[number])
            for _, (key, value) in zip(range(SHARD), cursor, strict=False):
                begun, score, visits, stays, head = COUNTERS.unpack_from(value)
                tokens = np.frombuffer(value, np.uint8, offset=COUNTERS.size)
                rewritten.append((key, COUNTERS.pack(begun, score, visits + 1, stays, head) + tokens[::-1].tobytes()))
            cursor.putmulti(rewritten)
    database.sync(True)
    return time.perf_counter() - started


def measured(side, utterances: int) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder:
        return utterances / side(Path(folder), utterances), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("utterances", type=int, nargs="*", default=[1_000_000, 10_000_000])
    for utterances in parser.parse_args().utterances:
        for name, side in (("jsa-asr", ours), ("LMDB", theirs)):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rate, megabytes = process.submit(measured, side, utterances).result()
            print(f"{utterances:>11,} {name:<8}{rate:>10,.0f} utterances/s, peak {megabytes} MB")


if __name__ == "__main__":
    main()
