"""Run one job per combination of swept settings, each in a subdirectory of one output directory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.files import sanitize_name
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.scheduling.job import JobRequest
from mdjl_cli.scheduling.queue import CohortReader, JobQueue
from mdjl_cli.settings.data import DataSettings
from mdjl_cli.storage.output_directory import remove_output_directory, require_same_output
from mdjl_cli.storage.removal import MANIFEST_FILE

MAX_JOB_NAME_LENGTH = 150
FIT_FILE_PATTERNS = ("*/splits/[0-9]*.npz", "*/validation.json")  # the stored fits of a sweep's jobs


class PlannedJob[Request](NamedTuple):
    """One job of a sweep, with the serialized value of each swept setting."""

    swept: dict[str, str]
    request: Request


@dataclass(frozen=True)
class Sweep[Result]:
    """The results of the finished jobs, with their swept values; `queue.failures` has the other jobs."""

    results: list[Result]
    swept: list[dict[str, str]]
    output_directory: Path | None
    queue: JobQueue[Result]


def format_job_name(swept: Mapping[str, str]) -> str:
    """Return the name of a job's subdirectory, which is valid as an unquoted override value."""
    name = "_".join(f"{key}-{sanitize_name(value)}" for key, value in sorted(swept.items()))
    return sanitize_name(name) if len(name) > MAX_JOB_NAME_LENGTH else name or "run"


def run_sweep[Result, Request: JobRequest](
    planned: Sequence[PlannedJob[Request]],
    frontend: Frontend,
    write_summary: Callable[[Sweep[Result], Path], None],
    load_cohort: Callable[[DataSettings], Cohort] | None = None,
) -> Sweep[Result]:
    """Run the `planned` jobs, then call `write_summary` if any finished and there is an output directory."""
    by_name = {format_job_name(job.swept): job for job in planned}
    queue: JobQueue[Result] = JobQueue(frontend, load_cohort or CohortReader())
    queue.add_requests({name: job.request for name, job in by_name.items()})
    if not queue.jobs:
        queue.raise_failures()
    settings = planned[0].request.settings
    with frontend.open_output(settings, "sweep", "sweep") as directory:
        if directory and settings.overwrite:
            for manifest in list(directory.glob(f"*/{MANIFEST_FILE}")):
                if manifest.parent.name not in by_name:
                    remove_output_directory(manifest.parent)
        elif directory:
            _require_compatible_sweep(directory, queue)
        queue.run_jobs(directory)
        swept = [by_name[name].swept for name in queue.results]
        sweep = Sweep(list(queue.results.values()), swept, directory, queue)
        if directory and sweep.results:
            write_summary(sweep, directory)
    return sweep


def _require_compatible_sweep(directory: Path, queue: JobQueue) -> None:
    """Raise unless `queue` contains every job with stored fits in `directory`, so that none is lost."""
    paths = [path for pattern in FIT_FILE_PATTERNS for path in directory.glob(pattern)]
    for name in sorted({path.relative_to(directory).parts[0] for path in paths}):
        if job := queue.jobs.get(name):
            require_same_output(directory / name, job.output_kind, job.identity)
        elif name in queue.failures:
            queue.raise_failures()
        else:
            raise MdjlError(
                f"{directory} holds another sweep, with the job {name}. Add that job's values to this sweep, "
                "or choose another output_dir."
            )
