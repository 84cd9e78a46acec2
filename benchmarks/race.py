"""How soon JSA reaches the dev WER that pseudo-labelling ends with.

    python benchmarks/race.py NAME=EXPDIR... [--plot FILE.svg]

It reads the logs of experiments that trained both on a quiet machine, with --set 'compare=[pseudo_label]'.
The times are stage 3's wall time, validation included.
"""

import argparse
import json
from pathlib import Path

from jsa_asr.layout import Layout

SYSTEMS = {"pseudo_label": ("pseudo-labelling", "#d55e00"), "jsa": ("JSA", "#0072b2")}

Curve = list[tuple[float, float]]  # seconds and dev WER


def curve(expdir: Path, system: str) -> Curve:
    rows = map(json.loads, (Layout(expdir).system(system).path / "log.jsonl").read_text().splitlines())
    return [(row["seconds"], row["dev_wer"]) for row in rows if "dev_wer" in row]


def report(name: str, curves: dict[str, Curve]) -> None:
    goal = min(wer for _, wer in curves["pseudo_label"])
    print(f"{name}: pseudo-labelling's best dev WER is {goal:.1f}")
    for system, points in curves.items():
        reached = next((f"after {seconds:.0f} s" for seconds, wer in points if wer <= goal), "never")
        best = min(wer for _, wer in points)
        print(f"  {SYSTEMS[system][0]:<17} reaches it {reached}; best {best:.1f}, in all {points[-1][0]:.0f} s")


def plot(races: dict[str, dict[str, Curve]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 * len(races), 2.8), layout="constrained")
    for axes, (name, curves) in zip(figure.subplots(1, len(races), squeeze=False)[0], races.items(), strict=True):
        for system, points in curves.items():
            label, colour = SYSTEMS[system]
            axes.plot(*zip(*points, strict=True), marker="o", markersize=3, label=label, color=colour)
        axes.set(title=name, xlabel="seconds of stage 3", ylabel="dev WER (%)", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="+", metavar="NAME=EXPDIR")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    races = {}
    for name, _, expdir in (experiment.partition("=") for experiment in arguments.experiments):
        races[name] = {system: curve(Path(expdir or name), system) for system in SYSTEMS}
        report(name, races[name])
    if arguments.plot:
        plot(races, arguments.plot)


if __name__ == "__main__":
    main()
