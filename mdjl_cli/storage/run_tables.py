"""Load finished runs from their directories, and write their CSV tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.results import Run
from mdjl_cli.patients import DAYS_PER_UNIT
from mdjl_cli.storage.csv_files import write_csv
from mdjl_cli.storage.run_directory import RECORD_FILE, UnfinishedError, load_record, load_splits

MAX_SURVIVAL_TIMES = 12


def load_run(directory: Path) -> Run:
    """Load the run in `directory`, and score its stored predictions."""
    record = load_record(directory)
    return Run.from_results(record, load_splits(record, directory), directory)


def find_runs(search_paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """Load each run in or below `search_paths` once, and return a warning per skipped unfinished run.

    Raises:
        MdjlError: a path contains no run, is itself an unfinished run, or no run is finished.
    """
    directories: dict[Path, Path] = {}
    for search_path in search_paths:
        run_directories = sorted(path.parent for path in search_path.rglob(RECORD_FILE))
        if not run_directories:
            raise MdjlError(
                f"There is no run in {search_path}. Pass the output_dir of `mdjl train` or of a sweep."
            )
        directories |= {directory.resolve(): directory for directory in run_directories}
    runs: list[Run] = []
    notices: list[str] = []
    for directory in directories.values():
        try:
            runs.append(load_run(directory))
        except UnfinishedError as error:
            if directory in search_paths or len(notices) + 1 == len(directories):
                raise
            notices.append(f"Skipped: {error}")
    return runs, notices


def write_tables(run: Run, directory: Path) -> None:
    """Write a run's CSV files. `summary.csv` is written last, so its presence implies the others."""
    write_csv(run.splits, directory / "splits.csv")
    write_csv(run.predictions, directory / "predictions.csv")
    if run.calibrated:
        times = np.array(run.record.times or select_round_times(max(run.record.time), run.record.time_unit))
        curves = pd.DataFrame(run.survival(times), columns=[f"survival_at_{time:g}" for time in times])
        if run.record.competing is not None:
            names = [f"cumulative_incidence_at_{time:g}" for time in times]
            curves = curves.join(pd.DataFrame(run.cumulative_incidence(times), columns=names))
        write_csv(run.predictions[["split", "patient"]].join(curves), directory / "survival.csv")
    if run.record.subgroups:
        write_csv(run.subgroups, directory / "subgroups.csv")
    if not run.learning_curve.empty:
        write_csv(run.learning_curve, directory / "learning_curve.csv")
    if run.record.candidates:
        write_csv(run.tuning, directory / "tuning.csv")
    optional_tables = {
        "history": run.history,
        "treatment": run.treatment,
        "batches": run.batches,
        "times": run.scores_at_times,
    }
    for name, table in optional_tables.items():
        if len(table):
            write_csv(table, directory / f"{name}.csv")
    write_csv(run.summary, directory / "summary.csv")


def select_round_times(max_time: float, time_unit: str | None) -> np.ndarray:
    """Select up to `MAX_SURVIVAL_TIMES` evenly spaced round times; in years if `time_unit` is known."""
    year = DAYS_PER_UNIT["years"] / DAYS_PER_UNIT[time_unit] if time_unit else 1.0
    min_spacing = (max_time or 1.0) / year / MAX_SURVIVAL_TIMES
    round_sizes = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_spacing))
    spacing = round_sizes[round_sizes >= min_spacing].min()
    return spacing * year * np.arange(1, int(max_time / year / spacing) + 1)


def build_sweep_summary(runs: Sequence[Run], swept: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    """Tabulate one row per run: dataset, model, the other `swept` settings, then the summary columns."""
    table = pd.DataFrame([run.row for run in runs])
    settings = pd.DataFrame(list(swept), index=table.index).drop(columns=table.columns, errors="ignore")
    names = table[["dataset", "model"]]
    return pd.concat([names, settings, table.drop(columns=names.columns)], axis=1)
