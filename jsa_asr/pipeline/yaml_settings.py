"""Settings as people write them in YAML, read into a tree of plain mappings."""

import re
from collections.abc import Mapping
from functools import reduce
from typing import Any

import yaml

from jsa_asr.errors import UserError

Tree = dict[str, Any]

# YAML 1.1 also reads `no`, the code for Norwegian, as false, `010` as 8 and `2024-05-01` as a date.
# All but these forms stay text, and the config's types decide.
_TYPED = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?[0-9]+\.[0-9]*([eE][-+][0-9]+)?|\.[0-9]+|[-+]?\.inf|\.nan",
    "merge": r"<<",
}
_LOOKS_LIKE_SPACE = re.compile(r"[^\S \r\n]")


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep the last of two equal keys, and so drop a whole section unseen."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


_Loader.yaml_implicit_resolvers = {
    None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"({form})\Z")) for tag, form in _TYPED.items()]
}


def parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.reader.ReaderError as error:
        raise UserError(f"{source}: is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        place = f"{source}, line {line + 1}" if isinstance(text, bytes) else source
        unseen = _LOOKS_LIKE_SPACE.search(text if isinstance(text, str) else text.decode(errors="replace"))
        remedy = "use plain spaces in place of tabs and no-break spaces" if unseen else "mend it"
        raise UserError(f"{place}: is not valid YAML ({error.problem}); {remedy}") from error


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """A section that changes its `kind` keeps none of the other kind's settings. An empty one changes nothing."""
    if changes.get("kind", base.get("kind")) != base.get("kind") and "kind" in base:
        base = {}
    sections = [key for key in changes if isinstance(base.get(key), dict) and isinstance(changes[key], dict | None)]
    return {**base, **changes} | {key: merged(base[key], changes[key] or {}) for key in sections}


def nested(key: str, value: Any) -> Tree:
    """`a.b-c` as `{a: {b_c: value}}`, and so for the keys within `value`, unless they are a corpus's own options."""
    names = key.replace("-", "_").split(".")
    inner = expanded(value) if isinstance(value, dict) and "options" not in names else value
    return reduce(lambda inner, name: {name: inner}, reversed(names), inner)


def expanded(tree: Mapping[Any, Any]) -> Tree:
    return reduce(merged, (nested(str(key), value) for key, value in tree.items()), {})
