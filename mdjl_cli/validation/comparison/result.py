"""The tables of several validations, restricted to the patients that all models scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import (
    RESEARCH_ONLY,
    format_count,
    format_interval,
    format_list,
    format_number,
    format_p_value,
    format_table_as_html,
    format_table_as_text,
)
from mdjl_cli.stats.intervals import compute_proportion_interval
from mdjl_cli.stats.score import NAN, Interval
from mdjl_cli.stats.validation.selection import adjust_for_selection
from mdjl_cli.storage.csv_files import write_csv
from mdjl_cli.validation.comparison.paired import (
    Concordances,
    average_concordances,
    build_paired_table,
    compute_concordances,
)
from mdjl_cli.validation.record import ValidationRecord, extract_outcomes
from mdjl_cli.validation.result import SIMULATION_NOTICE
from mdjl_cli.validation.statistics import CohortRisks, summarize_risks


@dataclass(frozen=True, eq=False, repr=False)
class ValidationComparison:
    """Several models on the same external patients.

    Attributes:
        records: each model's own validation, by label.
        job_notices: warnings about models that have no record.
    """

    records: Mapping[str, ValidationRecord]
    job_notices: Sequence[str] = ()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """`Validation.summary` of each `model`, on the patients that all models scored."""
        tables = {label: self._summarize_model(label) for label in self.records}
        summary = pd.concat(tables, names=["model", "row"]).reset_index("model").reset_index(drop=True)
        return summary[[*summary.columns.drop("notes"), "notes"]]

    @cached_property
    def paired(self) -> pd.DataFrame:
        """The C-index of `model` minus that of `against`, per `cohort` and pooled, with `p` and `p_holm`."""
        order = self._ranked_indices
        by_cohort = {
            name: cohort._replace(
                values=cohort.values[order], covariance=cohort.covariance[np.ix_(order, order)]
            )
            for name, cohort in self._concordances.items()
        }
        labels = list(self.records)
        return build_paired_table([labels[index] for index in order], by_cohort, self.common_cohorts)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row per `model`, best first, with its mean `c_index` over `common_cohorts`, weighted by events.

        With covariates it has the mean `c_index_gain` over them, and with published weights their feature
        `coverage`. The first row has the `selection_adjusted_c_index`.
        """
        labels, rows = list(self.records), []
        for index in self._ranked_indices:
            record = self.records[labels[index]]
            row: dict[str, object] = {"model": labels[index]}
            row |= _expand_interval("c_index", self._estimate_mean(index))
            if "clinical_risk" in record.predictions and self.common_cohorts:
                row |= _expand_interval("c_index_gain", self._estimate_mean_gain(labels[index]))
            if record.coverage:
                n_found, n_total = record.coverage
                row |= {"n_features_found": n_found, "n_features": n_total, "coverage": n_found / n_total}
            rows.append(row)
        if self.selection_adjusted:
            rows[0] |= _expand_interval("selection_adjusted_c_index", self.selection_adjusted)
            rows[0]["selection_adjusted_p"] = self.selection_adjusted.p
        ranking = pd.DataFrame(rows)
        return ranking.astype(
            {name: "Int64" for name in ("n_features_found", "n_features") if name in ranking}
        )

    @cached_property
    def selection_adjusted(self) -> Interval | None:
        """The best model's mean C-index, corrected for its selection; None without a choice of models."""
        if self._mean is None or len(self.records) < 2:
            return None
        return adjust_for_selection(self._mean.values, self._mean.covariance).estimate

    @property
    def common_cohorts(self) -> list[str]:
        """The cohorts in which every model has a C-index."""
        return [name for name, cohort in self._concordances.items() if np.isfinite(cohort.values).all()]

    @property
    def simulated(self) -> bool:
        """Whether any of the data are simulated."""
        return any(record.simulated for record in self.records.values())

    @property
    def notices(self) -> list[str]:
        """The comparison's warnings, then the models'. Each names its models unless all share it."""
        notices = list(self.job_notices)
        for name, by_model in self._rows_by_cohort.items():
            n_scored = len(set().union(*(rows["patient"] for rows in by_model.values())))
            if name not in self._paired_rows:
                notices.append(f"{name} is not compared: the validations differ in its patients or outcomes.")
            elif n_dropped := n_scored - len(next(iter(self._paired_rows[name].values()))):
                notices.append(
                    f"{name}: left out {format_count(n_dropped, 'patient')} that only some models scored."
                )
        if partial := [name for name in self._concordances if name not in self.common_cohorts]:
            notices.append(f"The ranking omits {format_list(partial)}, where some models have no result.")
        models_by_notice: dict[str, list[str]] = {}
        for label, record in self.records.items():
            for notice in record.notices:
                models_by_notice.setdefault(notice, []).append(label)
        for notice, labels in models_by_notice.items():
            notices.append(notice if len(labels) == len(self.records) else f"{format_list(labels)}: {notice}")
        return notices

    def describe_winner(self) -> str:
        """Describe the best model with its selection-adjusted estimate; empty if there is none."""
        if (adjusted := self.selection_adjusted) is None:
            return ""
        best = self.ranking.iloc[0]
        return (
            f"The best of {len(self.records)} models is {best['model']}, with a mean Harrell's C of "
            f"{format_number(best['c_index'])}. Adjusted for its selection on these patients, it is "
            f"{format_number(adjusted.value)} (95% interval {format_interval(adjusted.low, adjusted.high)}; "
            f"p = {format_p_value(adjusted.p)} against 0.5)."
        )

    def build_preview(self) -> pd.DataFrame:
        """Format `ranking` as a table of strings that fits a terminal."""
        ranking = self.ranking
        limits = zip(ranking["c_index_low"], ranking["c_index_high"], strict=True)
        columns = {
            "Model": list(ranking["model"]),
            "Mean C": [format_number(value) for value in ranking["c_index"]],
            "95% interval": [format_interval(low, high) for low, high in limits],
        }
        if "c_index_gain" in ranking:
            columns["Gain over covariates"] = [
                format_number(value, "+.3f") for value in ranking["c_index_gain"]
            ]
        if "coverage" in ranking:
            counts = zip(ranking["n_features_found"], ranking["n_features"], strict=True)
            columns["Features"] = ["" if pd.isna(total) else f"{found} of {total}" for found, total in counts]
        return pd.DataFrame(columns)

    def write_tables(self, output_directory: Path) -> None:
        """Write summary.csv, ranking.csv and tables/paired.csv."""
        summary = self.summary.assign(simulated=True) if self.simulated else self.summary
        write_csv(summary, output_directory / "summary.csv")
        write_csv(self.ranking, output_directory / "ranking.csv")
        write_csv(self.paired, output_directory / "tables" / "paired.csv")

    def require_paired(self) -> None:
        """Raise `MdjlError` unless some cohort has the same patients and outcomes in all validations."""
        if not self.common_cohorts:
            raise MdjlError(
                "These validations have no cohort with the same name, patients and outcomes in common. "
                "Validate all models on the same cohorts, or list them with paired=false."
            )

    @cached_property
    def _rows_by_cohort(self) -> dict[str, dict[str, pd.DataFrame]]:
        """By cohort and model, the rows of the model's predictions."""
        by_cohort: dict[str, dict[str, pd.DataFrame]] = {}
        for label, record in self.records.items():
            for name, rows in record.predictions.groupby("cohort", sort=False):
                by_cohort.setdefault(str(name), {})[label] = rows
        return by_cohort

    @cached_property
    def _paired_rows(self) -> dict[str, dict[str, pd.DataFrame]]:
        """`_rows_by_cohort` of the common patients in one order, for the cohorts whose outcomes agree."""
        paired = {}
        for name, by_model in self._rows_by_cohort.items():
            ids = reduce(pd.Index.intersection, (pd.Index(rows["patient"]) for rows in by_model.values()))
            common = {
                label: rows.iloc[pd.Index(rows["patient"]).get_indexer(ids)]
                for label, rows in by_model.items()
            }
            first, *others = (_encode_outcomes(rows) for rows in common.values())
            if len(ids) > 1 and all(np.array_equal(first, other) for other in others):
                paired[name] = common
        return paired

    @cached_property
    def _concordances(self) -> dict[str, Concordances]:
        concordances = {}
        for name, by_model in self._paired_rows.items():
            risks = [
                by_model[label]["risk"].to_numpy() if label in by_model else None for label in self.records
            ]
            concordances[name] = compute_concordances(extract_outcomes(next(iter(by_model.values()))), risks)
        return concordances

    @cached_property
    def _mean(self) -> Concordances | None:
        cohorts = [self._concordances[name] for name in self.common_cohorts]
        return average_concordances(cohorts) if cohorts else None

    @property
    def _ranked_indices(self) -> np.ndarray:
        if self._mean is None:
            return np.arange(len(self.records))
        return np.argsort(-self._mean.values, kind="stable")

    def _estimate_mean(self, index: int) -> Interval:
        if self._mean is None:
            return Interval(NAN)
        error = float(np.sqrt(self._mean.covariance[index, index]))
        return compute_proportion_interval(float(self._mean.values[index]), error, self._mean.n_events)

    def _estimate_mean_gain(self, label: str) -> Interval:
        cohorts = []
        for name in self.common_cohorts:
            rows = self._paired_rows[name][label]
            risks = [rows["risk"].to_numpy(), rows["clinical_risk"].to_numpy()]
            cohorts.append(compute_concordances(extract_outcomes(rows), risks))
        return average_concordances(cohorts).estimate_difference(0, 1)

    def _summarize_model(self, label: str) -> pd.DataFrame:
        record = self.records[label]
        by_cohort = {
            name: self._paired_rows.get(name, by_model)[label]
            for name, by_model in self._rows_by_cohort.items()
            if label in by_model
        }
        if sum(map(len, by_cohort.values())) == len(record.predictions):
            return record.summary
        risks = {name: _extract_risks(rows, record.covariates) for name, rows in by_cohort.items()}
        withheld = record.summary[record.summary["notes"] != ""]
        return pd.concat([withheld, summarize_risks(risks)], ignore_index=True)

    def _build_footnotes(self) -> list[str]:
        notes = [self.describe_winner(), *self.notices, SIMULATION_NOTICE * self.simulated, RESEARCH_ONLY]
        return [note for note in notes if note]

    def __repr__(self) -> str:
        return format_table_as_text(self.build_preview(), self._build_footnotes())

    def _repr_html_(self) -> str:
        return format_table_as_html(self.build_preview(), self._build_footnotes())


def _expand_interval(name: str, interval: Interval) -> dict[str, object]:
    return {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}


def _encode_outcomes(rows: pd.DataFrame) -> np.ndarray:
    """Encode what determines the comparable pairs. Ranks make the code independent of the time unit."""
    outcomes = extract_outcomes(rows)
    times = outcomes.time if outcomes.entry is None else np.r_[outcomes.time, outcomes.entry]
    strata = np.zeros(len(rows)) if outcomes.stratum is None else pd.factorize(outcomes.stratum)[0]
    return np.r_[outcomes.event, np.unique(times, return_inverse=True)[1], strata]


def _extract_risks(rows: pd.DataFrame, covariates: pd.DataFrame | None) -> CohortRisks:
    has_covariates = "clinical_risk" in rows
    return CohortRisks(
        extract_outcomes(rows),
        rows["risk"].to_numpy(),
        rows["clinical_risk"].to_numpy() if has_covariates else None,
        rows["omics_risk"].to_numpy() if has_covariates and covariates is not None else None,
        pd.DataFrame() if covariates is None else covariates.loc[rows.index],
    )
