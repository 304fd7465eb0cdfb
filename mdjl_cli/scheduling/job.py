"""The interfaces that a command implements to have its work scheduled."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from mdjl_cli.cohort import Cohort
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.settings.commands.training import MethodSettings


class JobRequest[Result](Protocol):
    """The picklable description of a job, from which any machine can construct it."""

    @property
    def candidates(self) -> Sequence[MethodSettings]:
        """The settings of each pipeline that the job may fit."""

    @property
    def settings(self) -> MethodSettings:
        """The settings that all candidates share, such as the data and the output directory."""

    def with_workers(self, workers: int | None) -> Self:
        """Return a copy in which `workers` is the default of the `workers` setting."""

    def create_job(self, cohort: Cohort, trains_locally: bool) -> Job[Result]:
        """Validate the settings against `cohort` and construct the job, without writing any file.

        `trains_locally` is false if a launcher runs the job, so that local GPUs and memory are irrelevant.
        """


class Job[Result](ABC):
    """A resumable set of fits with one output directory and one `Result`.

    Attributes:
        output_kind: the kind of output that the directory's manifest records.
        methods: the pipelines that the job may fit.
        identity: the settings and input hashes that the directory's manifest records.
        summary: the description of the data that is logged before fitting.
        fit_workload: the `estimate_workload` of one fit.
        max_workers: the worker count that memory, cores and the `workers` setting allow.
        output_directory: None before `open_directory`, and for results that stay in memory.
    """

    output_kind: ClassVar[str]
    request: JobRequest[Result]
    methods: list[PipelineSpec]
    identity: dict[str, Any]
    summary: str
    fit_workload: int
    max_workers: int
    output_directory: Path | None = None

    @property
    def on_gpu(self) -> bool:
        """Whether any of `methods` trains on a GPU."""
        return any(method.device != "cpu" for method in self.methods)

    @property
    def data_key(self) -> str | None:
        """A hash that is equal for jobs that can share preprocessed data; None disables sharing."""
        return None

    @property
    @abstractmethod
    def notices(self) -> Sequence[str]:
        """The warnings to log before fitting."""

    @property
    @abstractmethod
    def n_pending(self) -> int:
        """The number of fits without a result."""

    @property
    @abstractmethod
    def n_finished(self) -> int:
        """The number of fits with a result."""

    @abstractmethod
    def open_directory(self, directory: Path) -> AbstractContextManager[None]:
        """Lock `directory` and load the results of an earlier attempt."""

    @abstractmethod
    def create_tasks(self, shares_data: bool) -> Sequence[Callable[[], Any]]:
        """Return picklable tasks for the pending fits. `shares_data`: another job has this `data_key`."""

    @abstractmethod
    def store_results(self, results: Any) -> list[int]:
        """Store the return value of one task, and return the indices of the newly finished fits."""

    @abstractmethod
    def format_fits(self, indices: list[int]) -> str:
        """Format the fits at `indices` for a progress message."""

    @abstractmethod
    def finish(self) -> Result:
        """Assemble the result of all fits, and write its tables and report to any output directory."""

    def clear_cache(self) -> None:  # noqa: B027
        """Release the data that the job's tasks cached in this process."""
