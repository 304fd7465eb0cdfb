"""The `mdjl` command. Heavy libraries are imported only when a command requires them."""

import argparse
import gc
import importlib
import io
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mdjl_cli import __version__
from mdjl_cli.cli.usage import COMMANDS, format_help
from mdjl_cli.compute.workers import keep_freed_memory
from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.overrides import format_override

if TYPE_CHECKING:
    from mdjl_cli.cli.invocation import Invocation

EXIT_INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    """Run the command line `argv`, by default this process's, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an unencodable name must not abort a run
    flags = _build_parser().parse_intermixed_args(argv)
    command, *overrides = flags.arguments or [None]
    try:
        if flags.shell_completion:
            from mdjl_cli.cli.completion import run_completion

            run_completion(flags.shell_completion)
        elif command is not None and command not in COMMANDS:
            raise MdjlError(f"There is no command {command}. Choose from: {', '.join(COMMANDS)}.")
        elif flags.help or command is None:
            print(format_help(command), end="")
        else:
            from mdjl_cli.cli.invocation import Invocation

            invocation = Invocation(command, overrides, flags.multirun, flags.config_dir)
            return _print_settings(invocation) if flags.cfg else _run_command(invocation, argv)
    except (MdjlError, OSError) as error:
        _print_error(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return 0


def console_script() -> int:
    """Run `main` with process-wide allocator and garbage collector settings, which a library cannot set."""
    gc.set_threshold(100_000, 20, 100)  # imports and figures allocate many objects but few cycles
    keep_freed_memory()
    return main()


def _print_error(text: str) -> None:
    from mdjl_cli.cli.terminal import wrap_text

    print(wrap_text(text), file=sys.stderr)


def _build_parser() -> argparse.ArgumentParser:
    usage = "mdjl COMMAND [key=value ...]; see mdjl --help"
    parser = argparse.ArgumentParser("mdjl", usage=usage, add_help=False)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("-cd", "--config-dir", type=Path)
    parser.add_argument("-sc", "--shell-completion")
    parser.add_argument("--version", action="version", version=f"mdjl {__version__}")
    return parser


def _print_settings(invocation: Invocation) -> int:
    """Print the settings as one YAML document per job."""
    import yaml

    from mdjl_cli.pipeline.spec import serialize_settings

    print(
        yaml.safe_dump_all(
            [serialize_settings(settings) for _, settings in invocation.expand_grid()], sort_keys=False
        ),
        end="",
    )
    return 0


def _run_command(invocation: Invocation, argv: list[str]) -> int:
    try:
        importlib.import_module(f"{__package__}.commands.{invocation.command}").run_command(invocation)
    except (KeyboardInterrupt, MdjlError) as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        _print_error("Interrupted." if interrupted else f"Error: {error}")
        if invocation.resumable and invocation.output_directory:
            arguments = [argument for argument in argv if not argument.startswith("output_dir=")]
            program = os.environ.get("MDJL_COMMAND", "mdjl")
            resume = shlex.join(
                [program, *arguments, f"output_dir={format_override(invocation.output_directory)}"]
            )
            print(f"Finished splits are kept. To resume:\n  {resume}", file=sys.stderr)
        return EXIT_INTERRUPTED if interrupted else 1
    return 0
