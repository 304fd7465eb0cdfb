"""Comparison of runs: score tables and paired differences."""

from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.results import Run
from mdjl_cli.stats.metrics import SUMMARY_PARTS
from mdjl_cli.stats.resampling import apply_holm_correction
from mdjl_cli.stats.score import ALPHA

Cohorts = Mapping[str, Mapping[str, Run]]  # by the cohort's label, then by the run's
PAIRED_COLUMNS = ["run", "against", "n_splits", "difference", "sd", "low", "high", "p"]


def build_score_table(cohorts: Cohorts, metric: str = "c_index", beside: Iterable[str] = ()) -> pd.DataFrame:
    """Tabulate the mean, SD and interval of `metric` for every run, with the summary columns `beside`."""
    columns = {f"{metric}_{part}": part for part in SUMMARY_PARTS} | {f"{metric}_mean": metric}
    columns |= {name: name.removesuffix("_mean") for name in beside}
    rows = [
        run.row | {"dataset": cohort, "run": label}
        for cohort, runs in cohorts.items()
        for label, run in runs.items()
    ]
    return pd.DataFrame(rows, columns=["dataset", "run", *columns]).rename(columns=columns)


def has_same_splits(first: Run, second: Run) -> bool:
    """Return whether two runs have the same patients, outcomes and splits."""
    return first.record.splits_hash == second.record.splits_hash


def compare_paired_runs(
    runs: Mapping[str, Run],
    pairs: Iterable[tuple[str, str]] | None = None,
    metric: str = "c_index",
    simultaneous: bool = False,
) -> pd.DataFrame:
    """Tabulate `run` minus `against` on the splits where both are defined, with Holm-adjusted p-values.

    By default `pairs` is every two runs with the same splits. `simultaneous` applies the Bonferroni
    correction to the intervals, so that their coverage holds jointly.
    """
    if pairs is None:
        pairs = [
            (first, second)
            for first, second in combinations(runs, 2)
            if has_same_splits(runs[first], runs[second])
            and runs[first].record.pooled == runs[second].record.pooled
        ]
    pairs = list(pairs)
    rows = []
    for first, second in pairs:
        require_same_splits(runs[first], runs[second])
        alpha = ALPHA / len(pairs) if simultaneous else ALPHA
        estimate = runs[first].estimates.estimate_difference(runs[second].estimates, metric, alpha)
        rows.append((first, second, *estimate))
    table = pd.DataFrame(rows, columns=PAIRED_COLUMNS)
    return table.assign(p_holm=apply_holm_correction(table["p"].to_numpy(float)))


def require_same_splits(first: Run, second: Run) -> None:
    """Raise `MdjlError` unless the two runs have the same splits."""
    if not has_same_splits(first, second):
        names = [str(run.folder or run.record.model) for run in (first, second)]
        raise MdjlError(
            f"The runs {' and '.join(names)} cannot be paired: their splits differ in "
            "number, patients or outcomes. Repeat one with the other's data, seed and splits settings, or "
            "pass paired=false to compare them without paired tests."
        )


def concatenate_cohort_tables(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, with their keys in a leading `dataset` column."""
    rows = [
        {"dataset": cohort, **row} for cohort, table in tables.items() for row in table.to_dict("records")
    ]
    return pd.DataFrame(rows, columns=["dataset", *next(iter(tables.values()))])


def rank_runs(runs: Mapping[str, Run], metric: str = "c_index") -> dict[str, Run]:
    """Sort `runs` by descending `metric`, with undefined values last."""
    order = np.argsort([-run.row[f"{metric}_mean"] for run in runs.values()], kind="stable")
    return dict(list(runs.items())[index] for index in order)
