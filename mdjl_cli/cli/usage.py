"""The command registry and help texts, generated from the settings schemas without importing Hydra."""

import pkgutil
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mdjl_cli.settings.overrides import format_override
from mdjl_cli.settings.presets import get_config_groups, list_presets, load_preset
from mdjl_cli.settings.schema import Settings

HELP_WIDTH = 80
REQUIRED_MARKER = "???"


class Command(NamedTuple):
    """A command, whose module in `commands` has `run_command(invocation)`.

    Attributes:
        settings: the import path of its schema, relative to `settings.commands`.
        supports_launcher: whether it can submit its jobs to a Hydra launcher.
        supports_sweep: whether -m runs one job per combination of values.
    """

    summary: str
    settings: str
    examples: list[str]
    supports_launcher: bool = False
    supports_sweep: bool = False

    @property
    def schema(self) -> type[Settings]:
        """The class of its settings."""
        return pkgutil.resolve_name(f"mdjl_cli.settings.commands.{self.settings}")


COMMANDS = {
    "train": Command(
        "Measure how well a model predicts survival, over repeated splits",
        "training:TrainSettings",
        [
            "mdjl train                                    # simulated data, offline",
            "mdjl train dataset=gbm",
            "mdjl train -m dataset=gbm fusion.K=5,10,20 fusion.T=10,50",
            "mdjl train -m dataset=gbm fusion.K=5,10,20 tune=true",
            "mdjl train 'model.dropout=interval(0,0.7)' tune=true tune_trials=20",
            "mdjl train -m dataset=gbm model=mdjl,ciad,comd",
            "mdjl train dataset=folder dataset.path=study model=ensemble 'covariates=[age]'",
        ],
        supports_launcher=True,
        supports_sweep=True,
    ),
    "check": Command(
        "Show what was read, matched and excluded",
        "training:CheckSettings",
        ["mdjl check dataset=folder dataset.path=study"],
    ),
    "reproduce": Command(
        "Make a paper's tables and figures",
        "papers:ReproduceSettings",
        ["mdjl reproduce paper=mdjl", "mdjl reproduce paper=dbn 'datasets=[studies/kirc]'"],
        supports_launcher=True,
    ),
    "report": Command(
        "Compare finished runs", "training:ReportSettings", ["mdjl report runs=outputs/my_sweep"]
    ),
    "validate": Command(
        "Fit a model on one cohort and test it on others",
        "validation:ValidateSettings",
        [
            "mdjl validate dataset=folder dataset.path=study model=ensemble 'cohorts=[a,b]'",
            "mdjl validate -m dataset=gbm model=ensemble,ridge_cox 'cohorts=[a,b]'",
        ],
        supports_launcher=True,
        supports_sweep=True,
    ),
    "fit": Command(
        "Train on a whole cohort and save the model as a bundle",
        "training:MethodSettings",
        ["mdjl fit dataset=folder dataset.path=study model=ensemble output_dir=my_model"],
    ),
    "predict": Command(
        "Score new patients with a bundle",
        "bundles:PredictSettings",
        ["mdjl predict bundle=my_model dataset=folder dataset.path=new_patients"],
    ),
    "explain": Command(
        "Rank a bundle's views and features by their effect on risk",
        "bundles:ExplainSettings",
        ["mdjl explain bundle=my_model"],
    ),
}
FLAGS_HELP = """Flags:
  -m, --multirun     with train: a job per combination of comma-separated values
  --cfg job          print every setting, the chosen model's too, and stop
  --config-dir DIR   also look for models in DIR/model/NAME.yaml
  --version
Tab completion: eval "$(mdjl -sc install=bash)"
"""


def format_help(command: str | None) -> str:
    """Format the help of `command`, or the overview of all commands for None."""
    if command is None:
        command_list = "\n".join(f"  {name:10} {definition.summary}" for name, definition in COMMANDS.items())
        parts = ["Predict cancer survival from multi-omics data.", "Usage: mdjl COMMAND [key=value ...]"]
        parts += [command_list, _format_groups("train")]
        examples = [line for definition in COMMANDS.values() for line in definition.examples]
    else:
        definition = COMMANDS[command]
        settings = "\n".join(["Settings (a group's with --cfg job):", *_format_settings(definition.schema)])
        parts = [
            f"{definition.summary}.",
            f"Usage: mdjl {command} [key=value ...]",
            _format_groups(command),
            settings,
        ]
        examples = definition.examples
    parts += ["\n  ".join(["Examples:", *examples]), FLAGS_HELP]
    return "\n\n".join(part for part in parts if part)


def get_default_settings(command: str, chosen: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Return the nested defaults of `command`, with the presets that `chosen` selects per group."""
    schema = COMMANDS[command].schema
    defaults = _get_defaults(schema)
    for name in get_config_groups(schema).keys() & defaults.keys():
        choice = (chosen or {}).get(name)
        defaults[name] = load_preset(name, choice if choice in list_presets(name) else defaults[name])
        section = _find_section_schema(schema, name, defaults[name].get("kind"))
        defaults[name] = (_get_defaults(section) if section else {}) | defaults[name]
    return defaults


def _get_public_fields(schema: type[Settings]) -> dict[str, Any]:
    return {name: field for name, field in schema.model_fields.items() if not field.exclude}


def _get_defaults(schema: type[Settings]) -> dict[str, Any]:
    defaults = {}
    for name, field in _get_public_fields(schema).items():
        value = None if field.is_required() else field.get_default(call_default_factory=True)
        defaults[name] = value.model_dump() if isinstance(value, Settings) else value
    return defaults


def _find_section_schema(schema: type[Settings], group: str, kind: str | None) -> type[Settings] | None:
    """Return the settings class of `group`, if any; for a union, the member with this `kind`."""
    annotation: Any = schema.model_fields[group].annotation
    for member in getattr(annotation, "__args__", [annotation]):
        is_settings = isinstance(member, type) and issubclass(member, Settings)
        if is_settings and (kind is None or member.model_fields["kind"].default == kind):
            return member
    return None


def _format_groups(command: str) -> str:
    schema = COMMANDS[command].schema
    lines = []
    for group in sorted(get_config_groups(schema).keys() & _get_public_fields(schema).keys()):
        default = schema.model_fields[group].default
        names = sorted(list_presets(group), key=lambda name: name != default)
        lines.append(_format_hanging_entry(f"{group}=", ", ".join(names), 12))
    return "\n".join([f"Config groups of {command} (the default is first):", *lines]) if lines else ""


def _format_settings(schema: type[Settings], prefix: str = "") -> Iterator[str]:
    for name, field in _get_public_fields(schema).items():
        if isinstance(field.default, Settings):
            yield from _format_settings(type(field.default), f"{prefix}{name}.")
        elif name not in get_config_groups(schema):
            default = REQUIRED_MARKER if field.is_required() else format_override(_get_defaults(schema)[name])
            yield _format_hanging_entry(f"{prefix}{name}={default}", field.description or "", 32)


def _format_hanging_entry(term: str, text: str, indent: int) -> str:
    first = f"  {term} ".ljust(indent)
    return (
        textwrap.fill(text, HELP_WIDTH, initial_indent=first, subsequent_indent=" " * indent)
        or first.rstrip()
    )
