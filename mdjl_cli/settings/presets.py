"""Load the presets in `configs/`: one YAML file per preset, one directory per config group."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import core_schema

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.overrides import format_override, with_setting

CONFIG_PACKAGE = "mdjl_cli.configs"


@cache
def list_presets(group: str) -> list[str]:
    """Return the sorted preset names of `group`."""
    names = (path.name for path in files(CONFIG_PACKAGE).joinpath(group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def load_preset(group: str, name: Any) -> dict[str, Any]:
    """Load `configs/GROUP/NAME.yaml`; raise `MdjlError` with the valid names if `name` is unknown."""
    if name not in list_presets(group):
        raise MdjlError(
            f"There is no {group} {format_override(name)}. Choose from: {', '.join(list_presets(group))}."
        )
    return copy.deepcopy(_read_preset_file(group, name))


@cache
def _read_preset_file(group: str, name: str) -> dict[str, Any]:
    return yaml.safe_load(files(CONFIG_PACKAGE).joinpath(group, f"{name}.yaml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Group:
    """Marks a field as a config group, whose value is a preset name or a mapping of settings.

    Attributes:
        name: the group's directory in `configs/`.
        key: the key with which a mapping selects the preset to override, as in `splits={"kind": "loo", "n":
            10}`.
    """

    name: str
    key: str | None = None

    def expand_preset(self, value: Any) -> Any:
        """Expand a preset name, or a mapping that selects a preset, to its settings."""
        if isinstance(value, str):
            return load_preset(self.name, value)
        if isinstance(value, Mapping) and value.get(self.key) in list_presets(self.name):
            changes = {name: item for name, item in value.items() if name != self.key}
            return load_preset(self.name, value[self.key]) | changes
        return value

    def __get_pydantic_core_schema__(
        self, kind: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.no_info_before_validator_function(self.expand_preset, handler(kind))


def get_config_groups(schema: type[BaseModel]) -> dict[str, Group]:
    """Return the config group fields of `schema`. The default of each is a preset name."""
    return {
        name: marker
        for name, field in schema.model_fields.items()
        for marker in field.metadata
        if isinstance(marker, Group)
    }


def apply_overrides(
    schema: type[BaseModel], values: Mapping[str, Any], changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Apply `changes`, which have dotted keys, to a copy of the nested `values` of `schema`.

    Presets are selected first, so `model.epochs` overrides the preset of `model` in any argument order.
    """
    config_groups = get_config_groups(schema)
    merged = {**values, **{key: value for key, value in changes.items() if key in config_groups}}
    for key, value in changes.items():
        if key in config_groups:
            continue
        if (section := key.partition(".")[0]) in config_groups:
            selected = merged.get(section, schema.model_fields[section].default)
            merged[section] = config_groups[section].expand_preset(selected)
        merged = with_setting(merged, key, value)
    return merged
