"""Shell completion through Hydra."""

import argparse
import os
import sys
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.config_store import ConfigStore

from mdjl_cli.cli.usage import COMMANDS, get_default_settings
from mdjl_cli.settings.presets import CONFIG_PACKAGE


def run_completion(request: str) -> None:
    """Handle `-sc REQUEST`. Hydra has no subcommands, so it receives only the typed command's settings."""
    command, arguments = "train", []
    if request.startswith("query"):
        program, _, rest = os.environ.get("COMP_LINE", "").partition(" ")
        command, space, rest = rest.lstrip().partition(" ")
        if not space or command not in COMMANDS:
            print(" ".join(name for name in COMMANDS if name.startswith(command)))
            return
        arguments = rest.split(" ")
        os.environ["COMP_LINE"] = f"{program} {arguments[-1]}"
    ConfigStore.instance().store(command, _build_completion_settings(command, arguments))
    sys.argv[1:] = ["-sc", request]
    # Hydra 1.3 passes a non-string help text to argparse, whose check rejects it since Python 3.14.
    with patch.object(argparse.ArgumentParser, "_check_help"):
        hydra.main(f"pkg://{CONFIG_PACKAGE}", command, version_base="1.3")(lambda config: None)()


def _build_completion_settings(command: str, arguments: list[str]) -> dict[str, Any]:
    chosen = dict(word.split("=", 1) for word in arguments[:-1] if "=" in word)
    settings = get_default_settings(command, chosen)
    if "model" in settings and arguments and arguments[-1].startswith("model."):
        from mdjl_cli.models.factory import build_model, describe_model

        settings["model"] = describe_model(build_model(settings["model"]))
    return settings
