"""The result tables of an external validation, in memory and as files."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.formatting import (
    RESEARCH_ONLY,
    format_interval,
    format_list,
    format_number,
    format_p_value,
    format_table_as_html,
    format_table_as_text,
)
from mdjl_cli.models.factory import describe_model
from mdjl_cli.patients import Study
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.prediction import Prediction
from mdjl_cli.prediction.scored_cohort import ScoredCohort
from mdjl_cli.prediction.treatment import build_treatment_table
from mdjl_cli.stats.treatment import TreatmentEffects
from mdjl_cli.storage.csv_files import write_csv
from mdjl_cli.validation.calibration import (
    build_calibration_table,
    build_net_benefit_table,
    find_miscalibration,
)
from mdjl_cli.validation.groups import GroupLabels, build_subgroup_table
from mdjl_cli.validation.reading import POOLED
from mdjl_cli.validation.statistics import OMICS_RATIO, STATISTICS, build_metrics_table, build_summary_table

SIMULATION_NOTICE = "Some of these data are simulated."
MIN_POOLED_COHORTS = 2


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The performance of one locked model on external cohorts.

    Attributes:
        bundle: the model.
        cohorts: each cohort's evaluated patients and their scores.
        times: the horizons of AUC and calibration, in the training cohort's unit.
        training: the training cohort; None if only the bundle is available.
        matching: the number of features matched per step: `cohort`, `view`, `step`, `n_features`.
        model_notices: the warnings about the fit.
        settings: the JSON-serializable settings that affect the result.
        subgroup_labels: the patients' values of the `subgroups` columns.
        coverage: for published weights, how many of their features all cohorts measure, and their total.
    """

    bundle: Bundle
    cohorts: Sequence[ScoredCohort]
    times: np.ndarray
    training: Study | None = None
    matching: pd.DataFrame = field(default_factory=pd.DataFrame)
    model_notices: Sequence[str] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    subgroup_labels: GroupLabels = field(default_factory=dict)
    coverage: tuple[int, int] | None = None

    @classmethod
    def from_prediction(cls, prediction: Prediction, standardised: bool) -> Self:
        """Build the validation of a `prediction` that has a `validation_cohort`.

        Args:
            prediction: its metrics are reused. Training patients are excluded.
            standardised: whether the views were standardised on the new patients.
        """
        bundle, scores = prediction.bundle, prediction.scores
        cohort = prediction.validation_cohort
        assert cohort is not None
        views = list(scores.pipeline.preprocessor.scalers) if standardised else []
        model = {"name": bundle.name, **describe_model(bundle.pipeline.model)}
        return cls(
            bundle=bundle,
            cohorts=[replace(cohort, notices=[], standardised=views)],
            times=prediction.times,
            model_notices=prediction.notices,
            settings=bundle.settings | {"model": model},
        )

    def with_notice(self, notice: str) -> Self:
        """Return a copy with `notice` appended to `model_notices`."""
        return replace(self, model_notices=[*self.model_notices, notice])

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row per `cohort`, `metric` and `time`, with `estimate`, `low`, `high` and `p`."""
        return build_metrics_table(self.reported_cohorts, self.times)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per cohort and a pooled one: `cohort`, `n_patients`, `n_events`, `c_index` and its interval.

        These are followed by the covariate-only C-index, the gain over it, the hazard ratios per SD, and
        `omics_lr_p`, the likelihood-ratio test of added value.
        """
        outcomes = {cohort.name: cohort.outcomes for cohort in self.cohorts}
        withheld = {cohort.name: cohort.withheld for cohort in self.cohorts if cohort.withheld}
        return build_summary_table(outcomes, self.metrics, withheld)

    @cached_property
    def miscalibration(self) -> pd.DataFrame:
        """The rows of `metrics` that show significant miscalibration, with their adjusted `p_holm`."""
        return find_miscalibration(self.metrics)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """Harrell's C per `cohort`, `column` and `value` of the `subgroups` setting, and pooled."""
        return build_subgroup_table(self.reported_cohorts, self.subgroup_labels)

    @property
    def treatment_effects(self) -> dict[str, TreatmentEffects]:
        """The treatment analysis of each cohort that has one, by name."""
        effects = {cohort.name: cohort.performance.treatment_effects for cohort in self.reported_cohorts}
        return {name: analysis for name, analysis in effects.items() if analysis is not None}

    @cached_property
    def treatment(self) -> pd.DataFrame:
        """Per `cohort` and risk `group`, the treatment's hazard ratio; empty without `treatment`."""
        tables = {name: build_treatment_table(effects) for name, effects in self.treatment_effects.items()}
        if not tables:
            return pd.DataFrame()
        return pd.concat(tables, names=["cohort", "row"]).reset_index("cohort").reset_index(drop=True)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Per `cohort` and `time`, groups of patients with their `predicted` and `observed` survival."""
        return build_calibration_table(self.reported_cohorts, self.times)

    @cached_property
    def net_benefit(self) -> pd.DataFrame:
        """Per `cohort` and `time`, the decision curve: each strategy's net benefit at each `threshold`."""
        return build_net_benefit_table(self.reported_cohorts, self.times)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per evaluated patient: `cohort`, `patient`, `risk`, `group`, `time` and `event`.

        With covariates, `clinical_risk` is from the covariate-only model, and `omics_risk` is the risk with
        the covariates at their training means. `entry`, `competing` and `stratum` are present if used.
        """
        columns = ["cohort", "patient", "risk", "group", "time", "event"]
        tables = []
        for cohort in self.reported_cohorts:
            performance, outcomes = cohort.performance, cohort.outcomes
            values = [
                cohort.name,
                cohort.ids,
                performance.risk,
                performance.group_labels,
                outcomes.time,
                outcomes.event.astype(int),
            ]
            tables.append(pd.DataFrame(dict(zip(columns, values, strict=True))))
            competing = None if outcomes.competing is None else outcomes.competing.astype(int)
            design = {"entry": outcomes.entry, "competing": competing, "stratum": outcomes.stratum}
            tables[-1] = tables[-1].assign(
                **{name: data for name, data in design.items() if data is not None}
            )
            if performance.clinical_risk is not None:
                tables[-1]["clinical_risk"] = performance.clinical_risk
                tables[-1]["omics_risk"] = cohort.omics_risk
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)

    @cached_property
    def excluded(self) -> pd.DataFrame:
        """A row per patient who was read but not evaluated: `cohort`, `patient`, `reason`."""
        rows = [(cohort.name, *row) for cohort in self.cohorts for row in cohort.excluded.to_numpy()]
        return pd.DataFrame(rows, columns=["cohort", "patient", "reason"])

    @property
    def reported_cohorts(self) -> list[ScoredCohort]:
        """The cohorts whose result is not withheld."""
        return [cohort for cohort in self.cohorts if not cohort.withheld]

    @property
    def simulated(self) -> list[bool]:
        """For the training cohort and each external cohort, whether it is simulated."""
        return [self.bundle.training.simulated, *(cohort.simulated for cohort in self.cohorts)]

    @property
    def notices(self) -> list[str]:
        """The distinct warnings that accompany the results."""
        notices = [f"{cohort.name}: {cohort.withheld}" for cohort in self.cohorts if cohort.withheld]
        notices += self.model_notices
        for cohort in self.cohorts:
            notices += [
                text if f" {cohort.name} " in text else f"{cohort.name}: {text}" for text in cohort.notices
            ]
        if len(self.reported_cohorts) == MIN_POOLED_COHORTS:
            notices.append(
                "The pooled intervals are wide, since two cohorts hardly show how much cohorts differ. "
                "Each cohort's own interval holds for that cohort."
            )
        return list(dict.fromkeys(notices))

    def build_preview(self) -> pd.DataFrame:
        """Format the main results as a table of strings that fits a terminal."""
        summary = (
            self.summary if len(self.reported_cohorts) > 1 else self.summary[self.summary["cohort"] != POOLED]
        )
        columns = {
            "Cohort": summary["cohort"],
            "Patients": summary["n_patients"],
            "Events": summary["n_events"],
        }
        headings = {
            "c_index": ("Harrell's C", "95% interval"),
            "clinical_c_index": ("Covariates alone", None),
            "c_index_gain": ("Gain", "95% interval of gain"),
            OMICS_RATIO: ("Omics HR per SD", None),
        }
        for metric in (metric for metric in headings if metric in summary):
            spec, (heading, interval_heading) = STATISTICS[metric].spec, headings[metric]
            columns[heading] = [format_number(value, spec) for value in summary[metric]]
            if interval_heading:
                limits = zip(summary[f"{metric}_low"], summary[f"{metric}_high"], strict=True)
                columns[interval_heading] = [format_interval(low, high, spec) for low, high in limits]
        if "omics_lr_p" in summary:
            columns["LR p"] = summary["omics_lr_p"].map(format_p_value)
        return pd.DataFrame(columns)

    def write_tables(self, output_directory: Path) -> None:
        """Write summary.csv, metrics.csv, predictions.csv, excluded.csv, matching.csv and any others."""
        summary = self.summary.assign(simulated=True) if any(self.simulated) else self.summary
        write_csv(summary, output_directory / "summary.csv")
        for name in ("metrics", "predictions", "excluded", "matching"):
            write_csv(getattr(self, name), output_directory / f"{name}.csv")
        for name, table in [("subgroups", self.subgroups), ("treatment", self.treatment)]:
            if len(table):
                write_csv(table, output_directory / f"{name}.csv")

    def _build_footnotes(self) -> list[str]:
        training = self.bundle.training
        fitted = f"{self.bundle.name}, fitted on {training.n_patients} patients of {training.dataset}."
        if len(names := self.miscalibration["cohort"].unique()):
            fitted += f" It is significantly miscalibrated in {format_list(names)}."
        return [fitted, *self.notices, *[SIMULATION_NOTICE] * any(self.simulated), RESEARCH_ONLY]

    def __repr__(self) -> str:
        return format_table_as_text(self.build_preview(), self._build_footnotes())

    def _repr_html_(self) -> str:
        return format_table_as_html(self.build_preview(), self._build_footnotes())
