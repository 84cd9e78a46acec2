"""`jsa-asr transcribe` beside faster-whisper on the same Whisper in int8: whole processes, on an experiment's test set.

Both get the same cores, and neither computes word times.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import peers_python

from jsa_asr.data import kaldi
from jsa_asr.data.text import normalise
from jsa_asr.evaluation.scoring import error_rate
from jsa_asr.layout import Layout
from jsa_asr.pipeline.recipes import load_config

# Its fastest settings: greedy, no second try at a higher temperature, no timestamps.
PEER = """
import sys
from faster_whisper import WhisperModel

folder, scp, language, threads = sys.argv[1:]
model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=int(threads))
for line in open(scp, encoding="utf-8"):
    id, path = line.strip().split(maxsplit=1)
    segments, _ = model.transcribe(path, language=language or None, beam_size=1, temperature=0, without_timestamps=True)
    print(id, *(word for segment in segments for word in segment.text.split()))
"""


def run(*command: object, threads: int) -> tuple[dict[str, str], float]:
    """The `id text` lines that a command prints, and its seconds."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONUTF8": "1"}
    began = time.perf_counter()
    output = subprocess.check_output(list(map(str, command)), env=environment, encoding="utf-8")
    seconds = time.perf_counter() - began
    return {id: normalise(text) for id, _, text in (line.partition(" ") for line in output.splitlines())}, seconds


def main(layout: Layout, utterances: int | None, threads: int) -> None:
    test = kaldi.read_dir(layout.data / "test")[:utterances]
    config = load_config(layout.config)
    language = config.corpus.language or ""
    ours = sys.executable, "-m", "jsa_asr"
    with tempfile.TemporaryDirectory() as scratch:
        model, converted, data = (Path(scratch, name) for name in ("model", "whisper", "test"))
        kaldi.write_dir(data, test)
        run(*ours, "export", layout.root, model, threads=threads)
        converter = Path(sys.executable).with_name("ct2-transformers-converter")
        options = "--quantization", "int8", "--copy_files", "tokenizer.json"
        run(converter, "--model", config.model.frontend.model, "--output_dir", converted, *options, threads=threads)
        transcribe = *ours, "transcribe", "--device", "cpu", model
        run(*transcribe, test[0].audio, threads=threads)  # Numba compiles once after an installation
        results = {
            "jsa-asr transcribe": run(*transcribe, data, threads=threads),
            "faster-whisper, int8, greedy": run(
                peers_python(), "-c", PEER, converted, data / "wav.scp", language, threads, threads=threads
            ),
        }
    print(f"{len(test)} utterances, {sum(u.duration or 0 for u in test) / 60:.1f} minutes, {threads} threads\n")
    print("| Command | Seconds | Times ours | WER |\n|---|---|---|---|")
    for name, (texts, seconds) in results.items():
        wer = error_rate([u.text or "" for u in test], [texts[u.id] for u in test])
        print(f"| {name} | {seconds:.1f} | {seconds / results['jsa-asr transcribe'][1]:.1f} | {wer:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expdir", type=Path)
    parser.add_argument("--utterances", type=int, help="Only the first of test.")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    main(Layout(arguments.expdir), arguments.utterances, arguments.threads)
