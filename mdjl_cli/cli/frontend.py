"""The frontend of the command line."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from mdjl_cli.cli import terminal
from mdjl_cli.cli.invocation import Invocation, parse_override
from mdjl_cli.errors import MdjlError
from mdjl_cli.scheduling.frontend import Frontend, Launcher, ProgressCallback
from mdjl_cli.storage.output_directory import create_output_directory

OUTPUTS = Path("outputs")


class Terminal(Frontend):
    """Prints messages, and writes to a new directory under `outputs/` unless `output_dir` is set."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        overrides = {
            parse_override(text).key_or_group: parse_override(text).value()
            for text in invocation.hydra_overrides
        }
        for key in overrides:
            if key.startswith(("hydra/sweeper", "hydra.sweeper")):
                raise MdjlError(
                    f"{key} is not supported: a sweeper would select hyperparameters on the test patients. "
                    "For a nested search, use tune=true tune_trials=50 'model.dropout=interval(0,0.5)'."
                )
            if not key.startswith(("hydra/launcher", "hydra.launcher")):
                raise MdjlError(
                    f"{key} has no effect here. Use output_dir; only Hydra's launcher settings are read."
                )
        self.uses_launcher = overrides.get("hydra/launcher", "basic") != "basic"

    def resolve_directory(self, output_dir: str | None, label: str) -> Path:
        self._invocation.output_directory = super().resolve_directory(
            output_dir, label
        ) or create_output_directory(OUTPUTS, label)
        return self._invocation.output_directory

    def log_info(self, text: str) -> None:
        terminal.print_message(text)

    def log_notices(self, notices: Sequence[str]) -> None:
        terminal.print_notices(list(notices))

    def log_failure(self, text: str) -> None:
        terminal.print_message(text, "red")

    def mark_resumable(self) -> None:
        self._invocation.resumable = True

    def track_progress(
        self, n_fits: int, workload: float, workers: int = 1
    ) -> AbstractContextManager[ProgressCallback]:
        return terminal.track_progress(n_fits, workload, workers)

    def create_launcher(self, directory: Path | None) -> Launcher | None:
        if not self.uses_launcher or directory is None:
            return None
        from mdjl_cli.cli.launcher import HydraLauncher

        return HydraLauncher(self._invocation.hydra_overrides, directory.resolve() / ".launcher")
