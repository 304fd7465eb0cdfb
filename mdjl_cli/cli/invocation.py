"""Parse command-line overrides with Hydra's grammar into validated settings."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mdjl_cli.cli.custom_models import instantiate_model, load_model_file
from mdjl_cli.cli.search import parse_axis
from mdjl_cli.cli.usage import COMMANDS, get_default_settings
from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.presets import apply_overrides
from mdjl_cli.settings.tuning import Candidate, build_tuned_settings, is_tunable, require_untuned

UNTYPED_SECTIONS = ("model", "paper")  # the schema does not convert their values


@dataclass
class Invocation:
    """A parsed command line.

    Attributes:
        overrides: the `key=value` arguments.
        multirun: whether -m was passed.
        config_dir: the user's directory whose `model/` subdirectory has further choices of `model`.
        output_directory: set once it is resolved.
        resumable: set once fitting has started.
    """

    command: str
    overrides: list[str]
    multirun: bool = False
    config_dir: Path | None = None
    output_directory: Path | None = field(default=None, init=False)
    resumable: bool = field(default=False, init=False)

    def resolve_settings(self) -> Any:
        """Return the validated settings, as an instance of the command's schema."""
        if self.hydra_overrides and not COMMANDS[self.command].supports_launcher:
            raise MdjlError(
                f"mdjl {self.command} runs on this machine, so {self.hydra_overrides[0]} has no effect. Only "
                "train, validate and reproduce use a launcher; submit the command itself, as with srun."
            )
        return self._resolve_point(self.overrides, {}).settings

    @property
    def hydra_overrides(self) -> list[str]:
        """The overrides of Hydra's configuration, such as the launcher."""
        return [text for text in self.overrides if parse_override(text).is_hydra_override()]

    def expand_grid(self) -> list[Candidate]:
        """Return the swept values and settings of each job. With `tune`, hyperparameters are not swept."""
        if not self.multirun or not COMMANDS[self.command].supports_sweep:
            return [Candidate({}, self.resolve_settings())]
        axes: list[list[tuple[str, dict[str, str]]]] = [
            [(text, {})] if self._is_tuned(text) else _expand_override(text) for text in self.overrides
        ]
        jobs = {}
        for combination in product(*axes):
            swept = {key: value for _, swept_value in combination for key, value in swept_value.items()}
            job = self._resolve_point([text for text, _ in combination], swept)
            jobs[tuple(job.swept.items())] = job
        return list(jobs.values())

    def _get_value(self, key: str) -> Any:
        """Return the parsed value of the last override of `key`, or None."""
        values = {override.key_or_group: override.value() for override in map(parse_override, self.overrides)}
        return values.get(key)

    def _is_tuned(self, text: str) -> bool:
        override = parse_override(text)
        is_hyperparameter_sweep = override.is_sweep_override() and is_tunable(override.key_or_group)
        return is_hyperparameter_sweep and self._get_value("tune") in (True, "yes", "on")

    def _resolve_point(self, overrides: list[str], swept: dict[str, str]) -> Candidate:
        """Resolve the `overrides` of one job, in which only tuned settings have several values."""
        samples_ranges = self._get_value("tune_trials") is not None
        axes = {
            parse_override(text).key_or_group: parse_axis(parse_override(text), samples_ranges)
            for text in filter(self._is_tuned, overrides)
        }
        if not axes:
            job = self._resolve_applicable(overrides, swept)
            if not getattr(job.settings, "tune", False):
                require_untuned(job.settings)
                return job
        fixed = [text for text in overrides if not self._is_tuned(text)]
        return Candidate(swept, build_tuned_settings(axes, partial(self._resolve_candidate, fixed)))

    def _resolve_candidate(self, fixed: list[str], point: dict[str, Any]) -> Candidate:
        swept = {key: str(value) for key, value in point.items()}
        return self._resolve_applicable([*fixed, *(f"{key}={value}" for key, value in swept.items())], swept)

    def _resolve_applicable(self, overrides: list[str], swept: dict[str, str]) -> Candidate:
        """Resolve single-valued `overrides`, without the parameters that only other swept models have."""
        models = [
            swept_value["model"]
            for text in self.overrides
            if "model" in swept and parse_override(text).key_or_group == "model"
            for _, swept_value in _expand_override(text)
            if swept_value
        ]
        applicable = [
            text for text in overrides if not self._targets_other_models(text, swept.get("model"), models)
        ]
        keys = {parse_override(text).key_or_group for text in applicable}
        return Candidate(
            {key: swept[key] for key in swept if key in keys}, self._resolve_overrides(applicable)
        )

    def _targets_other_models(self, text: str, model: str | None, models: list[str]) -> bool:
        """Return whether `text` sets a parameter that `model` does not have and another of `models` has."""
        section, _, parameter = parse_override(text).key_or_group.partition(".")
        if model is None or section != "model" or not parameter:
            return False
        supporting_models = [
            name for name in models if parameter.partition(".")[0] in self._list_parameters(name)
        ]
        return bool(supporting_models) and model not in supporting_models

    def _list_parameters(self, model: str) -> Collection[str]:
        from mdjl_cli.models.factory import build_model, describe_model

        required = ["cohorts=[unread]"] if self.command == "validate" else []
        return describe_model(build_model(self._resolve_overrides([f"model={model}", *required]).model))

    def _resolve_overrides(self, overrides: list[str]) -> Any:
        schema = COMMANDS[self.command].schema
        changes = dict(
            self._parse_change(text) for text in overrides if not parse_override(text).is_hydra_override()
        )
        if "model" in schema.model_fields and (
            custom := load_model_file(changes.get("model"), self.config_dir)
        ):
            changes["model"] = custom
        values = apply_overrides(schema, {}, changes)
        if any("${" in text for text in overrides):
            values = _resolve_interpolations(values, get_default_settings(self.command))
        if isinstance(model := values.get("model"), dict) and "_target_" in model:
            values["model"] = instantiate_model(model)
        return schema.from_values(values)

    def _parse_change(self, text: str) -> tuple[str, Any]:
        override, raw_value = parse_override(text), text.partition("=")[2]
        key = override.key_or_group
        if override.is_sweep_override():
            hint = "Only train and validate support sweeps"
            if COMMANDS[self.command].supports_sweep:
                hint = "Add -m to sweep over them"
            elif is_tunable(key) and "tune" in COMMANDS[self.command].schema.model_fields:
                hint = "Add tune=true to choose among them"
            raise MdjlError(
                f"{text} gives several values. {hint}; a list is [{raw_value}], "
                f"and a string '{key}=\"{raw_value}\"'."
            )
        value = override.value()
        if type(value) in (int, float, bool) and not key.startswith(UNTYPED_SECTIONS):
            return key, raw_value  # the schema decides whether 007 or true is a string
        return key, value


@cache
def parse_override(text: str) -> Override:
    """Parse one `key=value` override with Hydra's grammar."""
    key, equals, value = text.partition("=")
    if not equals or key.startswith("~"):
        raise MdjlError(f"{text} is not a setting. Write key=value, without spaces; --help lists the keys.")
    try:
        return OverridesParser.create().parse_override(text)
    except HydraException:
        example = f'{key}={{NAME:"VALUE"}}' if value.startswith("{") else f'{key}="{value}"'
        raise MdjlError(
            f"Cannot read {text}. Quote a value that has spaces, accents, commas or = like this: '{example}'"
        ) from None


def _expand_override(text: str) -> list[tuple[str, dict[str, str]]]:
    """Expand one override into single-valued overrides, each with its swept value."""
    override = parse_override(text)
    if not override.is_sweep_override():
        return [(text, {})]
    if override.key_or_group == "output_dir":
        raise MdjlError("output_dir takes one directory. Quote a name that has commas: 'output_dir=\"a,b\"'")
    if not override.is_discrete_sweep() or override.is_hydra_override():
        raise MdjlError(
            f"{text} cannot be swept. Write a setting's values as a,b,c or range(5,55,5)."
            " Only tune=true can search an interval() of a hyperparameter."
        )
    values = dict.fromkeys(override.sweep_string_iterator())
    return [(f"{override.get_key_element()}={value}", {override.key_or_group: value}) for value in values]


def _resolve_interpolations(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with each `${key}` replaced by the value of that setting."""
    try:
        config = OmegaConf.create(defaults | values)
        resolved: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise MdjlError(f"Cannot resolve the settings: {str(error).splitlines()[0]}") from None
    return {key: resolved[key] for key in values}
