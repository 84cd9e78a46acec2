"""The light commands, whole process, best of three; and `validate` on manifests of growing size.

python benchmarks/commands.py EXPDIR
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

COMMAND = Path(sys.executable).with_name("jsa-asr")


def seconds(*arguments: object, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    expdir = Path(sys.argv[1])
    for arguments in [
        ("--help",),
        ("score", expdir / "data/test/text", expdir / "decode/jsa/lm/test/text"),
        ("validate", expdir / "data/test"),
        ("run", "--expdir", expdir),
    ]:
        print(f"{arguments[0]:<28}{seconds(*arguments):6.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(Path(folder, "a.wav"), np.random.default_rng(0).uniform(-0.1, 0.1, 16000 * 110), 16000)
        for lines in (25_000, 100_000):
            rows = (
                {"audio_filepath": "a.wav", "offset": n / 1000, "duration": 0.5, "text": "a b"} for n in range(lines)
            )
            Path(folder, "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            taken = seconds("validate", Path(folder, "manifest.jsonl"), repeats=1)
            print(f"{f'validate {lines:,} lines':<28}{taken:6.2f} s")


if __name__ == "__main__":
    main()
