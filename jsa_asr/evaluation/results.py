"""Stage 5: score every decode, and write the results."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from jsa_asr.evaluation.details import write_details
from jsa_asr.evaluation.experiment import hypothesis_file, read_experiment
from jsa_asr.evaluation.report import render_report
from jsa_asr.evaluation.summary import markdown
from jsa_asr.files import write_json, write_text
from jsa_asr.layout import Layout


def write_results(expdir: Path, systems: Sequence[str], modes: Sequence[str]) -> None:
    """Write results.json, RESULTS.md, report.html, and the detail files beside each decode."""
    experiment = read_experiment(expdir, systems, modes)
    for decode, scored in experiment.decodes.items():
        write_details(scored, hypothesis_file(expdir, decode).parent)
    write_json(expdir / "results.json", [asdict(row) for row in experiment.rows])
    write_text(Layout(expdir).results, markdown(experiment))
    write_text(expdir / "report.html", render_report(experiment))
