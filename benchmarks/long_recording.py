"""One long recording beside its utterances one by one: peak memory and WER.

The recording joins an experiment's test and unlabelled utterances, over and over, with short pauses.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.data import kaldi
from jsa_asr.data.audio import AudioReader
from jsa_asr.data.utterance import Utterance
from jsa_asr.evaluation.scoring import error_rate
from jsa_asr.layout import Layout


def join(utterances: list[Utterance], minutes: float, path: Path) -> list[Utterance]:
    """Write the recording and return what it holds. Pauses last 0.3 to 1 s, over a faint noise floor."""
    random, used = np.random.default_rng(0), []
    with AudioReader() as reader, soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as recording:
        for utterance in cycle(utterances):
            if recording.frames >= minutes * 60 * SAMPLE_RATE:
                break
            recording.write(reader.read(utterance).clip(-1, 1))
            recording.write(random.normal(0, 1e-4, int(random.uniform(0.3, 1) * SAMPLE_RATE)))
            used.append(utterance)
    return used


def transcribe(model: Path, audio: Path, format: str) -> tuple[str, float, float]:
    """The command's output, its seconds, and its peak memory in MB."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "jsa_asr", "transcribe", str(model), str(audio), "--format", format]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("transcribe failed")
    return output, time.perf_counter() - began, usage.ru_maxrss / 1024


def main(layout: Layout, minutes: float) -> None:
    truth = kaldi.read_text(layout.transcripts("test")) | kaldi.read_text(layout.transcripts("oracle"))
    utterances = [u for name in ("test", "unlabelled") for u in kaldi.read_dir(layout.data / name) if u.id in truth]
    with tempfile.TemporaryDirectory() as scratch:
        recording, apart = Path(scratch, "long.wav"), Path(scratch, "apart")
        used = join(utterances, minutes, recording)
        output, seconds, megabytes = transcribe(layout.root, recording, "json")
        whole = json.loads(output)
        kaldi.write_dir(apart, set(used))
        lines = transcribe(layout.root, apart, "text")[0].splitlines()
    texts = {id: text for id, _, text in (line.partition(" ") for line in lines)}
    # Both are scored as one text, so that neither gains from words that cross an utterance's edge.
    said, one_by_one = (" ".join(source[u.id] for u in used) for source in (truth, texts))
    print(f"{whole['duration'] / 60:.0f} minutes, {len(used):,} utterances, {len(said.split()):,} words")
    print(f"One by one:    WER {error_rate([said], [one_by_one]):.1f}%")
    print(
        f"One recording: WER {error_rate([said], [whole['text']]):.1f}%, {megabytes:,.0f} MB at most, {seconds:.0f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expdir", type=Path)
    parser.add_argument("--minutes", type=float, default=120)
    arguments = parser.parse_args()
    main(Layout(arguments.expdir), arguments.minutes)
