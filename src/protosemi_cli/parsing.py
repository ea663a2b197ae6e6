"""Settings as users write them: YAML files, and paths that are relative to them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from protosemi_cli.errors import ProtosemiError, require

MAX_CONFIG_BYTES = 256 * 1024
PATH_SETTINGS = ("data", "labels", "test_data", "test_labels", "truth", "pred_probs", "data_dir")


def read_yaml(path: Path) -> dict[str, Any]:
    """Settings from a YAML file, with relative paths taken from the file's folder."""
    require(path.stat().st_size <= MAX_CONFIG_BYTES, f"{path} is larger than {MAX_CONFIG_BYTES // 1024} KiB.")
    values = parse_yaml(path.read_bytes(), str(path)) or {}
    require(isinstance(values, dict), f"{path} must hold lines of the form `key: value`.")
    return absolute_paths({setting_name(key): value for key, value in values.items()}, path.parent)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _StrictLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ProtosemiError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def setting_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def absolute_paths(values: Mapping[str, Any], base: Path) -> dict[str, Any]:
    result = dict(values)
    for key in PATH_SETTINGS:
        if isinstance(result.get(key), str | Path):
            result[key] = _absolute(base / Path(result[key]).expanduser())
    if isinstance(result.get("backbone"), str | Path) and (base / result["backbone"]).is_file():
        result["backbone"] = _absolute(base / result["backbone"])
    return result


def _absolute(path: Path) -> str:
    """A link to a file keeps its own name and folder: DVC and Hugging Face link to nameless blobs."""
    return str(path.parent.resolve() / path.name if path.is_file() else path.resolve())


class _StrictLoader(yaml.SafeLoader):
    """Refuses aliases, which can expand without bound, and repeated keys, which would hide a value."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError("a key is given twice")
        return mapping
