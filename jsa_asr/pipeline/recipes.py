"""Building a config from a recipe, YAML files and `key=value` overrides, and saving it with the experiment."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from jsa_asr import files
from jsa_asr.errors import UserError, nearest
from jsa_asr.formats import FORMAT, current
from jsa_asr.migration import migrated_config
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.yaml_settings import Tree, expanded, merged, nested, parse
from jsa_asr.resources import search_path

_MAX_INCLUDE_DEPTH = 8
_REMEDIES = {  # by pydantic's type of error
    "string_type": "put it in quotes that reach YAML, as in --set \"key='2024'\"",
    "list_type": "write a list, as in [a, b]",
}


def _suggestion(word: str, choices: Sequence[str]) -> str:
    return nearest(word, choices, 0.3) or "see --help"


def flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def override(assignment: str) -> Tree:
    key, equals, value = assignment.partition("=")
    if not (equals and key.strip()):
        raise UserError(f"--set {assignment}: has no {'key' if equals else 'value'}; write key=value")
    return nested(key.strip(), parse(value, f"--set {assignment}"))


def read_yaml(name: Path, beside: Path = Path(), depth: int = 0) -> Tree:
    """A file's settings over those of the files that it includes. A name is looked for under conf/ too."""
    folders = [beside, *search_path("conf"), *(folder.parent for folder in search_path("conf"))]
    path = next((folder / name for folder in folders if (folder / name).is_file()), None)
    if path is None:
        shipped = [str(file.relative_to(conf)) for conf in search_path("conf") for file in conf.rglob("*.yaml")]
        raise UserError(f"{name}: no such config file; {_suggestion(str(name), shipped)}")
    tree = parse(path.read_bytes(), str(path)) or {}
    if not isinstance(tree, dict):
        raise UserError(f"{path}: is not a mapping of settings; see --print-config for the form")
    if depth > _MAX_INCLUDE_DEPTH:
        raise UserError(f"{path}: includes itself; remove it from `include`")
    if "format" in tree:
        tree = current(tree, path, migrated_config)
    includes = tree.pop("include", None) or []
    names = includes if isinstance(includes, list) else [includes]
    included = [read_yaml(Path(str(name)), path.parent, depth + 1) for name in names]
    return reduce(merged, [*included, expanded(tree)], {})


def read_recipe(name: str) -> Tree:
    known = {path.parent.name: path for folder in search_path("recipes")[::-1] for path in folder.glob("*/recipe.yaml")}
    if name not in known:
        raise UserError(f"--recipe {name}: no such recipe; choose from {', '.join(sorted(known))}")
    return read_yaml(known[name])


def _every_setting(defaults: Tree, tree: Tree) -> Tree:
    """The defaults, for the kind of prior that `tree` asks for."""
    kinds = [nested(key, kind) for key, kind in flattened(tree) if key == "model.prior.kind"]
    try:
        return Config.model_validate(reduce(merged, kinds, defaults)).model_dump()
    except ValidationError:
        return defaults


def build_config(layers: Sequence[Tree]) -> Config:
    """Later layers win, and what none of them sets keeps its default."""
    defaults = Config().model_dump()
    tree = reduce(merged, layers, defaults)
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        problem = error.errors()[0]
        kinds = {f"{key.removesuffix('kind')}{kind}" for key, kind in flattened(tree) if key.endswith(".kind")}
        path = list(map(str, problem["loc"]))  # which names the kind of a section that has several
        key = ".".join(part for depth, part in enumerate(path, 1) if ".".join(path[:depth]) not in kinds)
        if problem["type"] == "extra_forbidden":
            keys = [key for key, _ in flattened(_every_setting(defaults, tree))]
            sections = {key.rpartition(".")[0] for key in keys}
            raise UserError(f"{key}: no such setting; {_suggestion(key, [*keys, *sections])}") from error
        given = "" if isinstance(problem["input"], dict) else f"={problem['input']}"
        remedy = _REMEDIES.get(problem["type"], "--print-config shows every setting")
        raise UserError(f"{key}{given}: {problem['msg']}; {remedy}") from error


def as_yaml(config: Config) -> str:
    return yaml.safe_dump({"format": FORMAT, **config.model_dump(mode="json")}, sort_keys=False, allow_unicode=True)


def save_config(config: Config, path: Path) -> None:
    files.write_text(path, as_yaml(config))


def load_config(path: Path) -> Config:
    if not path.is_file():
        raise UserError(f"{path.parent}: is not an experiment, since it has no {path.name}; give the run's --expdir")
    return build_config([read_yaml(path.absolute())])
