"""Compare finished runs."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from mdjl_cli.api.validation import gather_validations, write_comparison_output
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation import paired_comparison
from mdjl_cli.evaluation.results import Run
from mdjl_cli.evaluation.run_labels import label_runs, require_paired
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.settings.commands.training import ReportSettings
from mdjl_cli.storage.run_tables import find_runs, load_run
from mdjl_cli.validation.comparison.result import ValidationComparison
from mdjl_cli.validation.record import find_validations
from mdjl_cli.validation.result import Validation

RunLike = Run | Validation | ValidationComparison | str | os.PathLike[str]
DEFICIT_COLUMNS = {"low": "behind_low", "high": "behind_high", "difference": "behind", "p_holm": "p_holm"}


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Open the finished run in the directory `folder`, from any release, and score its predictions."""
    return load_run(Path(folder).expanduser())


def compare(
    runs: Iterable[RunLike],
    *,
    paired: bool = True,
    output_dir: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Compare runs, as `mdjl report` does.

    Args:
        runs: results of `evaluate`, run directories, or directories to search for runs. Or the same of
            `validate`, for which the result is `ValidationComparison.ranking`.
        paired: reject runs of one cohort whose splits differ. False lists them, but does not test them.
        output_dir: where to write `report.html` with its figures and tables; by default nothing is written.
        **settings: the other settings of `mdjl report`, such as `labels` and `figures`.

    Returns:
        One row per run, by cohort and best first: `dataset, run, c_index, sd, low, high, logrank_p,
        hazard_ratio`; then how far the run is `behind` its cohort's best on the same splits, with
        `behind_low`, `behind_high` and `p_holm`, which is adjusted over all pairs of the cohort.
    """
    validated = ReportSettings.from_values({"paired": paired, "output_dir": output_dir, **settings})
    runs = _list_sources(runs)
    if validations := gather_validations(runs):
        write_comparison_output(validations, validated, Frontend())
        return validations.ranking
    loaded_runs, notices = gather_runs(runs)
    write_report(loaded_runs, notices, validated, Frontend())
    cohorts = {
        name: paired_comparison.rank_runs(members) for name, members in label_runs(loaded_runs).items()
    }
    scores = paired_comparison.build_score_table(cohorts, beside=("logrank_p", "hazard_ratio"))
    tests = _compare_all_pairs(cohorts)
    best_runs = {name: next(iter(members)) for name, members in cohorts.items()}
    behind = tests[tests["run"] == tests["dataset"].map(best_runs)]
    behind = behind.assign(run=behind["against"]).rename(columns=DEFICIT_COLUMNS)
    columns = ["dataset", "run", "behind", "behind_low", "behind_high", "p_holm"]
    table = scores.merge(behind[columns], on=["dataset", "run"], how="left")
    return table.astype(dict.fromkeys(DEFICIT_COLUMNS.values(), float))


def paired_differences(runs: Iterable[RunLike]) -> pd.DataFrame:
    """Return the C-index difference of each pair of runs with the same splits, as `tables/paired.csv`."""
    runs = _list_sources(runs)
    if validations := gather_validations(runs):
        return validations.paired
    loaded_runs, _ = gather_runs(runs)
    return _compare_all_pairs(
        {name: paired_comparison.rank_runs(members) for name, members in label_runs(loaded_runs).items()}
    )


def _list_sources(sources: Any) -> list[Any]:
    is_single = isinstance(sources, Run | Validation | ValidationComparison | str | os.PathLike)
    return [sources] if is_single else list(sources)


def gather_runs(sources: Iterable[RunLike]) -> tuple[list[Run], list[str]]:
    """Return the runs in `sources` and in its directories, and a warning per skipped unfinished run."""
    entries = _list_sources(sources)
    if not entries or not all(isinstance(entry, Run | str | os.PathLike) for entry in entries):
        raise MdjlError(
            "A comparison needs runs=DIRECTORY or 'runs=[DIRECTORY,DIRECTORY]'; "
            "Python also accepts the results of evaluate, or those of validate, but not both at once."
        )
    paths = [Path(entry).expanduser() for entry in entries if not isinstance(entry, Run)]
    loaded_runs, notices = find_runs(paths)
    notices += [
        f"Skipped: {directory} is a validation, which cannot be compared with runs."
        for path in paths
        for directory in find_validations(path)
    ]
    return [entry for entry in entries if isinstance(entry, Run)] + loaded_runs, notices


def write_report(
    runs: list[Run], notices: list[str], settings: ReportSettings, frontend: Frontend
) -> Path | None:
    """Write the comparison to the output directory of `frontend`, if any, and return that directory."""
    if settings.paired:
        require_paired(runs)  # before the output directory is created
    with frontend.open_output(settings, "report", "report") as directory:
        if directory:
            from mdjl_cli.report.comparison import write_comparison

            with use_presentation(settings):
                write_comparison(runs, directory, settings.paired, notices)
    return directory


def _compare_all_pairs(cohorts: paired_comparison.Cohorts) -> pd.DataFrame:
    return paired_comparison.concatenate_cohort_tables(
        {name: paired_comparison.compare_paired_runs(members) for name, members in cohorts.items()}
    )
