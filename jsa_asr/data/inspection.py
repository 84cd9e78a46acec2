"""Decoding a whole set once, to learn its true durations and its faults."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from jsa_asr.console import progress
from jsa_asr.data.audio import AudioError, AudioReader
from jsa_asr.data.utterance import Utterance

JOB_SIZE = 16  # utterances that a thread takes at once


@dataclass(frozen=True, slots=True)
class Inspected:
    utterance: Utterance  # measured, unless there is a fault
    digest: str = ""  # of the decoded samples
    fault: str | None = None


def inspect(utterances: Sequence[Utterance], allow_shell: bool, description: str = "Reading audio") -> list[Inspected]:
    """One result per utterance, in order. Decoders release the interpreter's lock, so threads suffice."""

    def work(job: list[int]) -> dict[int, Inspected]:
        results = {}
        with AudioReader(allow_shell) as reader:
            for index in job:
                try:
                    results[index] = Inspected(*reader.measure(utterances[index]))
                except AudioError as error:
                    results[index] = Inspected(utterances[index], fault=error.cause)
        return results

    jobs = list(_jobs(utterances))
    results: dict[int, Inspected] = {}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
    try:
        for done in progress(pool.map(work, jobs), description, len(jobs)):
            results |= done
    finally:
        pool.shutdown(cancel_futures=True)
    return [results[index] for index in range(len(utterances))]


def _jobs(utterances: Sequence[Utterance]) -> Iterator[list[int]]:
    """Indices, with the segments of a recording together and in order, so that it is opened once."""
    by_recording = defaultdict(list)
    for index, utterance in enumerate(utterances):
        by_recording[utterance.audio].append(index)
    job: list[int] = []
    for indices in by_recording.values():
        job += sorted(indices, key=lambda index: utterances[index].start)
        if len(job) >= JOB_SIZE:
            yield job
            job = []
    if job:
        yield job
