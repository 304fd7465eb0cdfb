"""The `Run` class: a finished run and its result tables."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.added_value import compute_omics_p
from mdjl_cli.evaluation.design_analyses import DesignAnalyses, build_history
from mdjl_cli.evaluation.estimates import Estimates
from mdjl_cli.evaluation.learning_curve import build_learning_curve
from mdjl_cli.evaluation.overview import build_overview, build_tuning_table, collect_warnings
from mdjl_cli.evaluation.records import RunRecord, SplitResult
from mdjl_cli.formatting import format_table_as_html, format_table_as_text
from mdjl_cli.stats.curves import PredictedCurves
from mdjl_cli.stats.metrics import METRICS, SUMMARY_PARTS

MAIN_SCORES = ["c_index", "logrank_p", "hazard_ratio"]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One pipeline evaluated on one cohort: the result of `mdjl.evaluate`, or a loaded run directory.

    Attributes:
        summary: one row, as `summary.csv`.
        splits: one row per split, as `splits.csv`.
        predictions: one row per test patient and split, as `predictions.csv`.
        subgroups: one row per value of each column in `subgroups=`, as `subgroups.csv`; else no rows.
        estimates: the scores behind those tables, from which two runs are compared.
        record: the run's settings, input hashes, notices and outcomes.
        results: each split's stored predictions.
        folder: the run directory; None if it was not written.
        analyses: the analyses behind `treatment`, `batches` and `scores_at_times`.
    """

    summary: pd.DataFrame
    splits: pd.DataFrame
    predictions: pd.DataFrame
    subgroups: pd.DataFrame
    estimates: Estimates
    record: RunRecord
    results: list[SplitResult]
    folder: Path | None
    analyses: DesignAnalyses

    @classmethod
    def from_results(cls, record: RunRecord, results: list[SplitResult], folder: Path | None = None) -> Self:
        """Join the predictions of all splits to the outcomes, and score them."""
        estimates = Estimates(record, results)
        analyses = DesignAnalyses(record, results, estimates)
        return cls(
            summary=pd.DataFrame([_build_summary(record, results, estimates) | analyses.summarise()]),
            analyses=analyses,
            splits=_build_splits_table(record, results, estimates.scores),
            predictions=_build_predictions_table(record, estimates),
            subgroups=estimates.score_subgroups(),
            estimates=estimates,
            record=record,
            results=results,
            folder=folder,
        )

    @property
    def tuning(self) -> pd.DataFrame:
        """For a tuned run, each candidate's C-index within each split's training patients; else empty."""
        return build_tuning_table(self.record, self.results)

    @cached_property
    def learning_curve(self) -> pd.DataFrame:
        """With `learning_curve=true`, the C-index per training size, as `learning_curve.csv`; else empty."""
        return build_learning_curve(self.results, self.estimates)

    @cached_property
    def history(self) -> pd.DataFrame:
        """A network's training loss per split, phase and epoch, as `history.csv`; else empty."""
        return build_history(self.results)

    @property
    def treatment(self) -> pd.DataFrame:
        """With `treatment=`, its hazard ratio per risk group, as `treatment.csv`; else empty."""
        return self.analyses.treatment.table

    @property
    def batches(self) -> pd.DataFrame:
        """The C-index within each column that looks like a batch or site, as `batches.csv`; else empty."""
        return self.analyses.batches

    @property
    def times(self) -> np.ndarray:
        """The values of `times=` in ascending order; empty without the setting."""
        return np.array(self.record.times)

    @property
    def scores_at_times(self) -> pd.DataFrame:
        """With `times=`, the AUC, Brier score and calibration at each, as `times.csv`; else empty."""
        return self.analyses.scores_at_times

    def __repr__(self) -> str:
        return format_table_as_text(build_overview([self.row]), collect_warnings(self.record, self.row))

    def _repr_html_(self) -> str:
        return format_table_as_html(build_overview([self.row]), collect_warnings(self.record, self.row))

    @property
    def row(self) -> dict[str, Any]:
        """The summary, by column name."""
        return self.summary.iloc[0].to_dict()

    @property
    def calibrated(self) -> bool:
        """Whether every split has survival curves."""
        return all(result.log_hazard is not None for result in self.results)

    def survival(self, times: np.ndarray) -> np.ndarray:
        """Return (rows of `predictions`, `times`) survival probabilities; NaN past training follow-up."""
        return self._evaluate_curves(PredictedCurves.compute_survival, times)

    def cumulative_incidence(self, times: np.ndarray) -> np.ndarray:
        """Return the probabilities of the event, like `survival`; below 1 - survival with competing risks."""
        return self._evaluate_curves(PredictedCurves.compute_incidence, times)

    def _evaluate_curves(
        self, evaluate: Callable[[PredictedCurves, np.ndarray], np.ndarray], times: np.ndarray
    ) -> np.ndarray:
        time, times = np.array(self.record.time), np.asarray(times, dtype=float)
        curves = []
        for result in self.results:
            is_followed = times <= time[result.train].max()
            curves.append(np.where(is_followed, evaluate(result.curves, times), np.nan))
        return np.concatenate(curves)


def _build_splits_table(record: RunRecord, results: list[SplitResult], scores: pd.DataFrame) -> pd.DataFrame:
    sizes = [(result.split, len(result.train), len(result.test)) for result in results]
    table = pd.DataFrame(sizes, columns=["split", "n_train", "n_test"])
    table[MAIN_SCORES] = np.nan if record.pooled else scores[MAIN_SCORES]
    table["seconds"] = [result.seconds for result in results]
    if record.split_names:
        table["group_name"] = record.split_names
    if not record.pooled:
        table = table.join(scores.drop(columns=MAIN_SCORES))
    table["device"] = [result.device for result in results]
    table["notes"] = ["; ".join(result.notes) for result in results]
    return table


def _build_predictions_table(record: RunRecord, estimates: Estimates) -> pd.DataFrame:
    patients = np.array(record.patients, object)
    parts = [
        {
            "split": test_set.repeat_field("split"),
            "patient": patients[test_set.rows],
            "time": test_set.outcomes.time,
            "event": test_set.outcomes.event.astype(int),
            "risk": test_set.risk,
            "group": np.array(test_set.group_names)[test_set.groups],
            **test_set.get_design_columns(),
        }
        for test_set in estimates.test_sets
    ]
    table = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    if record.split_names:
        table["group_name"] = np.array(record.split_names, object)[table["split"]]
    return table


def _build_summary(record: RunRecord, results: list[SplitResult], estimates: Estimates) -> dict[str, Any]:
    scores, ratio = estimates.scores, estimates.hazard_ratio
    means = {name: estimates.estimate_mean(name)._asdict() for name in METRICS if name in scores}

    def get_columns(*names: str) -> dict[str, float]:
        return {f"{name}_{part}": means[name][part] for name in names for part in SUMMARY_PARTS}

    return {
        "dataset": record.dataset,
        "model": record.model,
        "n_patients": len(record.patients),
        "n_events": sum(record.event),
        "n_splits": record.n_splits,
        **get_columns("c_index"),
        "logrank_p": estimates.logrank_p,
        "hazard_ratio": ratio.value,
        "hazard_ratio_low": ratio.low,
        "hazard_ratio_high": ratio.high,
        **get_columns(*means),
        **({"omics_p": compute_omics_p(record, estimates.test_sets)} if "omics_gain" in means else {}),
        **({"horizon": scores["horizon"].median()} if "horizon" in scores else {}),
        "seconds_mean": np.mean([result.seconds for result in results]),
        "n_undefined": scores["c_index"].isna().sum(),
        "n_logrank_undefined": scores["logrank_p"].isna().sum(),
        "n_horizons_cut": scores["horizons_cut"].sum(),
        "pooled": record.pooled,
        "simulated": record.simulated,
        "notes": " ".join(_collect_notes(estimates)),
    }


def _collect_notes(estimates: Estimates) -> list[str]:
    """Format each distinct warning once, with the number of splits that it applies to."""
    counts: Counter[str] = Counter()
    for test_set, reasons in zip(estimates.test_sets, estimates.scores["undefined"], strict=True):
        shared = [f"Undefined {reason}" for reason in reasons.split("; ") if reason] + test_set.notes
        for result in test_set.results:
            counts.update(dict.fromkeys([*shared, *result.notes], 1))
    total = sum(len(test_set.results) for test_set in estimates.test_sets)
    return [f"{note.rstrip('.')} ({count} of {total} splits)." for note, count in counts.items()]
