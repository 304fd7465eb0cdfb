"""Describe the runs of a `train` sweep, and summarize them."""

from pathlib import Path

from mdjl_cli.evaluation.results import Run
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.scheduling.sweep import Sweep
from mdjl_cli.scheduling.training_job import RunRequest
from mdjl_cli.settings.commands.training import TrainSettings
from mdjl_cli.storage.csv_files import write_csv
from mdjl_cli.storage.run_tables import build_sweep_summary


def create_run_request(settings: TrainSettings) -> RunRequest:
    """Describe the run of `settings`, with the candidates of any search space."""
    if space := settings.search_space:
        return RunRequest([candidate.settings for candidate in space.candidates], space.labels, space)
    return RunRequest([settings])


def write_sweep_summary(sweep: Sweep[Run], directory: Path, settings: TrainSettings) -> None:
    """Write summary.csv for the finished runs of `sweep`, and with `settings.report` their comparison."""
    write_csv(build_sweep_summary(sweep.results, sweep.swept), directory / "summary.csv")
    if settings.report:
        from mdjl_cli.report.comparison import write_comparison

        notices = [f"Job {name} failed, and is not in these results." for name in sweep.queue.failures]
        with use_presentation(settings):
            write_comparison(sweep.results, directory, strict=False, notices=notices, swept=sweep.swept)
