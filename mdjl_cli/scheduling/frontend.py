"""The interface through which the library logs, reports progress and locates its output."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from mdjl_cli.scheduling.job import JobRequest
from mdjl_cli.settings.commands.training import OutputSettings
from mdjl_cli.storage.output_directory import lock_output_directory

# Called with a label, the number of newly finished fits, and the workload of each.
type ProgressCallback = Callable[[str, int, float], None]
type Submission = tuple[JobRequest, Path]
# Runs one request in its output directory, and returns its error message or None.
type JobFunction = Callable[[JobRequest, Path], str | None]


class Launcher(Protocol):
    """Runs jobs outside this process, such as on a cluster."""

    def launch(self, job_function: JobFunction, submissions: list[Submission]) -> list[str | None]:
        """Call `job_function` for each submission in a separate job, and return each error or None."""


class Frontend:
    """The frontend of the Python API: it prints nothing, and writes nothing without `output_dir`.

    The command line has a subclass that prints, and that always has an output directory.

    Attributes:
        uses_launcher: whether `create_launcher` returns a launcher.
    """

    uses_launcher = False

    def resolve_directory(self, output_dir: str | None, label: str) -> Path | None:
        """Return the output directory, if any. `label` becomes part of a generated directory name."""
        return Path(output_dir).expanduser() if output_dir else None

    @contextmanager
    def open_output(
        self, settings: OutputSettings, label: str, kind: str, identity: dict[str, Any] | None = None
    ) -> Iterator[Path | None]:
        """Yield the output directory, if any, locked for results of this `kind` and `identity`."""
        directory = self.resolve_directory(settings.output_dir, label)
        with (
            nullcontext()
            if directory is None
            else lock_output_directory(directory, kind, identity, settings.overwrite)
        ):
            yield directory

    def log_info(self, text: str) -> None:
        """Log a status message."""

    def log_notices(self, notices: Sequence[str]) -> None:
        """Log warnings that affect the interpretation of the results."""

    def log_failure(self, text: str) -> None:
        """Log the failure of one job while the others continue."""

    def mark_resumable(self) -> None:
        """Record that fitting has started, so that an interrupted command can be resumed."""

    def track_progress(
        self, n_fits: int, workload: float, workers: int = 1
    ) -> AbstractContextManager[ProgressCallback]:
        """Yield the callback for `n_fits` fits with a total `workload`, run by `workers` processes."""
        return nullcontext(lambda label, n_new_fits, fit_workload: None)

    def create_launcher(self, directory: Path | None) -> Launcher | None:
        """Return the launcher for jobs that write to `directory`, or None to run them locally."""
        return None
