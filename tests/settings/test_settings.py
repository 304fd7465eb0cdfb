import random
import shlex

import pytest

from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.usage import COMMANDS, format_help, get_default_settings
from mdjl_cli.settings.commands.training import TrainSettings
from mdjl_cli.settings.overrides import flatten_settings, format_override
from mdjl_cli.settings.presets import get_config_groups, list_presets

SPECIAL_PATHS = [
    "a=b",
    "a,b",
    "my run",
    "é",
    "007",
    "1e3",
    "null",
    "True",
    "-inf",
    "it's",
    'a"b',
    "${x}",
    "a\\",
    "1_0",
]


def parse_serialized_path(value):
    (argument,) = shlex.split(shlex.quote(f"output_dir={format_override(value)}"))
    return Invocation("train", [argument]).resolve_settings().output_dir


@pytest.mark.parametrize("name", SPECIAL_PATHS)
def test_special_characters_round_trip_through_overrides(name):
    assert parse_serialized_path(name) == name


def test_random_strings_round_trip_through_overrides():
    rng = random.Random(0)
    for _ in range(150):
        text = "".join(
            rng.choices(["a", "1", "e", ".", "-", "_", "\\", '"', "'", "${", "}", "$", ",", "["], k=5)
        )
        assert parse_serialized_path(text) == text


def test_numeric_looking_paths_are_preserved_as_text():
    settings = Invocation(
        "train", ["output_dir=007", "seed=007", "dataset=folder", "dataset.path=1.10"]
    ).resolve_settings()
    assert (settings.output_dir, settings.seed, settings.dataset.path) == ("007", 7, "1.10")


def test_preset_is_selected_before_overrides_and_interpolation():
    arguments = [
        "splits.n=7",
        "splits=repeats",
        "output_dir=runs/${model.name}_${seed}",
        "+dataset.features.cnv=9",
    ]
    settings = Invocation("train", arguments).resolve_settings()
    assert (settings.splits.n, settings.splits.test_size, settings.output_dir) == (7, 0.17, "runs/mdjl_0")
    assert list(settings.dataset.features) == ["mrna", "methylation", "mirna", "cnv"]


@pytest.mark.parametrize("group", get_config_groups(TrainSettings))
def test_every_preset_passes_the_schema(group):
    for name in list_presets(group):
        required = ["splits.column=site"] if name == "groups" else []
        assert getattr(Invocation("train", [f"{group}={name}", *required]).resolve_settings(), group)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_names_every_setting_within_80_columns(command):
    text = format_help(command)
    grouped = get_config_groups(COMMANDS[command].schema)
    for key in flatten_settings(get_default_settings(command)):
        section = key.partition(".")[0]
        assert f"  {section if section in grouped else key}=" in text
    assert max(map(len, text.splitlines())) <= 80
