"""Reproduce a paper: fit the runs that its tables and figures require, then write those."""

from functools import partial
from pathlib import Path
from typing import Any

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.results import Run
from mdjl_cli.papers.datasets import list_dataset_presets, read_datasets
from mdjl_cli.papers.plan import plan_runs, select_items
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.scheduling.queue import CohortReader, JobQueue
from mdjl_cli.scheduling.training_job import RunRequest
from mdjl_cli.settings.commands.papers import Overrides, ReproduceSettings
from mdjl_cli.settings.commands.training import LearningSettings, TrainSettings
from mdjl_cli.settings.presets import apply_overrides

# Settings that may change on resume. Each run's directory validates its own data and horizon.
MUTABLE_SETTINGS = {"output_dir", "data_dir", "device", "workers", "datasets", "only", "time_unit", "paper"}
MUTABLE_SETTINGS |= {"overwrite", "figures", "labels", "reference_levels"}


def reproduce(settings: ReproduceSettings, frontend: Frontend) -> list[str]:
    """Fit each distinct run that the chosen items need, and write the paper's page, tables and figures.

    Args:
        settings: with an `output_dir`, unless the frontend creates a directory itself.
        frontend: receives messages and progress.

    Returns:
        The findings at the top of the page.
    """
    items = select_items(settings.paper, settings.only)
    reader = CohortReader()
    datasets = read_datasets(settings, partial(_load_cohort, settings, reader))
    planned = {name: plan_runs(settings, item, datasets) for name, item in items.items()}
    distinct = {run.directory: run.changes for runs in planned.values() for run in runs}
    queue: JobQueue[Run] = JobQueue(frontend, reader)
    queue.add_requests(
        {name: RunRequest([_build_train_settings(settings, changes)]) for name, changes in distinct.items()}
    )
    if not queue.jobs:
        queue.raise_failures()

    label = f"reproduce_{settings.paper.name}"
    with frontend.open_output(settings, label, "reproduction", _build_identity(settings)) as directory:
        if directory is None:
            raise MdjlError("A reproduction writes tables and figures. Set output_dir.")
        queue.run_jobs(directory)
        queue.raise_failures()

        from mdjl_cli.papers.page import write_paper

        with use_presentation(settings):
            return write_paper(settings, datasets, planned, queue.results, directory)


def _build_identity(settings: ReproduceSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=MUTABLE_SETTINGS) | {"paper": settings.paper.name}


def _build_train_settings(settings: ReproduceSettings, changes: Overrides) -> TrainSettings:
    """Merge the user's settings for all runs with the `changes` of one run."""
    configured = settings.model_fields_set & LearningSettings.model_fields.keys() - {"output_dir"}
    shared = settings.model_dump(include=configured) | {"report": False, "calibrate": False}
    return TrainSettings.from_values(apply_overrides(TrainSettings, shared, changes))


def _load_cohort(settings: ReproduceSettings, reader: CohortReader, changes: Overrides) -> Cohort:
    path = changes.get("dataset.path")
    if path and not Path(path).expanduser().exists():
        dataset_names = ", ".join(list_dataset_presets())
        raise MdjlError(f"datasets: {path} is neither an existing path nor one of {dataset_names}.")
    return reader(_build_train_settings(settings, changes))
