"""SIGKILL the smoke recipe at random moments, resume it, and compare with the unbroken run, bit for bit.

python benchmarks/kills.py --kills 50
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from killing import finish, outcome, start

ARGUMENTS = ["--recipe=smoke", "--ngpu=0", "run.checkpoint_seconds=0.1", "jsa.window=2"]


def step_seconds(expdir: Path) -> dict[str, float]:
    """Run unbroken, timing each step from its announcement to the line that closes it."""
    began, seconds = {}, {}
    with start(expdir, *ARGUMENTS) as process:
        for line in process.stderr:
            step, closed, _ = line.strip().partition(" took ")
            if closed:
                seconds[step] = time.monotonic() - began[step]
            began[step] = time.monotonic()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    wanted, rng, landed, runs = options.kills, random.Random(options.seed), Counter[str](), 0
    with tempfile.TemporaryDirectory() as folder:
        seconds = step_seconds(Path(folder, "unbroken"))
        steps = list(seconds)
        while landed.total() < wanted:
            expdir, runs = Path(folder, str(runs)), runs + 1
            weights = [seconds[step] ** 0.5 for step in steps]  # long steps more often, and short ones often enough
            for first in sorted(rng.choices(range(len(steps)), weights, k=min(wanted - landed.total(), 25))):
                with start(expdir, *ARGUMENTS) as process:
                    for step in filter(steps[first:].__contains__, map(str.strip, process.stderr)):
                        time.sleep(rng.uniform(0, seconds[step]))
                        landed[step.split(":")[0]] += process.poll() is None
                        process.kill()
                        break
            finish(expdir, *ARGUMENTS)
            if outcome(expdir) != outcome(Path(folder, "unbroken")):
                sys.exit(f"run {runs} differs from the unbroken one")
    print(f"{landed.total()} kills over {runs} runs, by stage {dict(sorted(landed.items()))}: every run ended the same")


if __name__ == "__main__":
    main()
