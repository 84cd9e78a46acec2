"""`jsa-asr run`, which `./run.sh` hands over to."""

from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from jsa_asr.errors import UserError
lazy from jsa_asr.layout import Layout
lazy from jsa_asr.pipeline import recipes
lazy from jsa_asr.pipeline.config import Baseline
lazy from jsa_asr.pipeline.run import run as run_stages
lazy from jsa_asr.pipeline.yaml_settings import nested

DEFAULT_RECIPE = "fillets"


def run(
    recipe: Annotated[
        str | None, Option(help="fillets (the default), smoke, librispeech, commonvoice, custom or whisper.")
    ] = None,
    stage: Annotated[
        int, Option(min=0, max=5, help="0 data, 1 features, 2 pretraining, 3 JSA, 4 decoding, 5 scoring.")
    ] = 0,
    stop_stage: Annotated[int, Option(min=0, max=5, help="The last stage to run.")] = 5,
    expdir: Annotated[
        Path | None, Option(help="Default: exp/<recipe>. Without --recipe, its saved config is used.")
    ] = None,
    corpus_dir: Annotated[Path | None, Option(help="A copy of the corpus on disk.")] = None,
    config: Annotated[
        list[Path] | None, Option(help="A YAML file of settings, such as one under conf/. Repeatable.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. Repeatable.")
    ] = None,
    seed: Annotated[int | None, Option(help="Of everything from stage 2 on.")] = None,
    ngpu: Annotated[int | None, Option(min=0, help="GPUs to use. Default: one if there is one.")] = None,
    nj: Annotated[int | None, Option(min=1, help="Processes for features and decoding on the CPU.")] = None,
    compare: Annotated[bool, Option("--compare", help="Also train pseudo_label, jsa_mis, hard_em and oracle.")] = False,
    print_config: Annotated[bool, Option("--print-config", help="Print every setting and stop.")] = False,
    force: Annotated[bool, Option("--force", help="Train again where settings or data have changed.")] = False,
    labelled: Annotated[str | None, Option(help="Transcribed speech, in any supported layout.")] = None,
    unlabelled: Annotated[str | None, Option(help="Untranscribed speech.")] = None,
    dev: Annotated[str | None, Option(help="Speech on which choices are made. Default: split from --labelled.")] = None,
    test: Annotated[str | None, Option(help="Speech on which results are reported.")] = None,
    text: Annotated[
        list[Path] | None, Option(help="Text for the language model, plain or gzipped. Repeatable.")
    ] = None,
    language: Annotated[str | None, Option(help="The language's code, such as cs.")] = None,
    encoding: Annotated[str | None, Option(help="Of manifests and text. Default: utf-8.")] = None,
    allow_shell: Annotated[bool, Option("--allow-shell", help="Run any wav.scp command in a shell.")] = False,
    model: Annotated[
        str | None, Option(help="The backbone: a hub name or folder. Default: openai/whisper-small.")
    ] = None,
    more_assignments: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="As --set.")] = None,
) -> None:
    """Train, decode and score. A stage that is up to date is skipped, and one that was cut short resumes."""
    if stage > stop_stage:
        raise UserError(f"--stage {stage} comes after --stop-stage {stop_stage}; swap them")
    names_speech = bool(labelled or unlabelled)
    chosen = recipe or ("custom" if names_speech else DEFAULT_RECIPE)
    layout, layers = Layout(expdir or Path("exp", chosen)), [recipes.read_recipe(chosen)]
    lacks_speech = layers[0].get("corpus") == {"name": "custom"} and not names_speech
    if layout.config.exists() and (lacks_speech or (expdir and not recipe)):
        layers = [recipes.read_yaml(layout.config)]
    layers += map(recipes.read_yaml, config or [])
    flags: dict[str, Any] = {
        "seed": seed,
        "compare": list(get_args(Baseline)) if compare else None,
        "run.ngpu": ngpu,
        "run.nj": nj,
        "model.frontend.model": model,
        "corpus.dir": corpus_dir,
        "corpus.labelled": labelled,
        "corpus.unlabelled": unlabelled,
        "corpus.dev": dev,
        "corpus.test": test,
        "corpus.text": text or None,
        "corpus.language": language,
        "corpus.encoding": encoding,
        "corpus.allow_shell": allow_shell or None,
    }
    assigned = list(map(recipes.override, [*(assignments or []), *(more_assignments or [])]))
    layers += [nested(key, value) for key, value in flags.items() if value is not None]
    settings = recipes.build_config([*layers, *assigned])
    if print_config:
        print(recipes.as_yaml(settings), end="")
        return
    run_stages(settings, layout, stage, stop_stage, force)
    if stop_stage == 5:
        print(layout.results.read_text("utf-8"), end="")
