"""Write the result sections of a validation report, each with its findings, figures and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.formatting import format_number, format_p_value
from mdjl_cli.report.curves import describe_curves
from mdjl_cli.report.page import Section
from mdjl_cli.report.study.cox import fit_report_cox_table, get_level_frequencies, write_cox_section
from mdjl_cli.report.study.treatment import write_treatment_section
from mdjl_cli.report.style import get_figure_path
from mdjl_cli.report.tables import clear_repeated_labels, write_table
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.report.validation import figures
from mdjl_cli.report.validation.findings import describe_findings, format_covariates, get_time_axis
from mdjl_cli.report.validation.forest import (
    C_INDEX_PANEL,
    Panel,
    format_capped_interval,
    list_row_names,
    write_forest,
)
from mdjl_cli.report.validation.subgroups import write_subgroups_section
from mdjl_cli.stats.validation import CoxTable
from mdjl_cli.validation.result import Validation
from mdjl_cli.validation.statistics import OMICS_RATIO, STATISTICS, TESTS, select_metric_rows

OMICS_RISK = "Omics risk, per SD"
COX_TEXT = (
    "Fitted within each cohort, on the patients without missing covariates. The omics risk is the model's "
    "risk with the covariates fixed at their training means, so that no covariate is counted twice."
)


def fit_cox_tables(result: Validation) -> dict[str, CoxTable]:
    """Fit the Cox model of the covariates and the omics risk in each reported cohort, by cohort name."""
    fits = {}
    for cohort in result.reported_cohorts:
        variables = cohort.clinical.copy()
        variables[OMICS_RISK] = cohort.omics_risk / (cohort.omics_risk.std(ddof=1) or 1.0)
        fits[cohort.name] = fit_report_cox_table(
            variables, cohort.outcomes, get_level_frequencies(result.bundle)
        )
    return fits


@dataclass(frozen=True)
class ResultSections:
    """Writes the figures and tables of a validation in which at least one cohort has a result."""

    result: Validation
    output_directory: Path
    watermark: str

    def write_sections(self) -> list[Section]:
        """Write the sections in report order, omitting those that require an unknown time unit."""
        sections = [
            self._write_discrimination_section(),
            self._write_risk_groups_section(),
            self._write_calibration_section(),
        ]
        if len(self.result.net_benefit):
            sections.append(self._write_decision_curves_section())
        if len(self.result.subgroups):
            sections.append(write_subgroups_section(self.result, self.output_directory, self.watermark))
        if effects := self.result.treatment_effects:
            treatments = (cohort.performance.treatment for cohort in self.result.reported_cohorts)
            column = next(treatment.column for treatment in treatments if treatment)
            sections.append(write_treatment_section(effects, column, self.output_directory, self.watermark))
        return [*sections, self._write_cox_section()]

    @property
    def _axis(self) -> TimeAxis:
        return get_time_axis(self.result)

    def _write_discrimination_section(self) -> Section:
        panel_specs = [C_INDEX_PANEL, Panel("Hazard ratio per SD of risk", "hazard_ratio_per_sd")]
        text = (
            "Harrell's concordance index (C) is the proportion of comparable patient pairs that the risk "
            "ranks correctly; 0.5 is chance."
        )
        if covariates := format_covariates(self.result):
            panel_specs.append(Panel(STATISTICS["c_index_gain"].title, "c_index_gain"))
            text += (
                f" The covariate-only baseline is a Cox model of {covariates}, fitted on the training cohort "
                "and scored on the same patients."
            )
        if "omics_lr_p" in self.result.summary:
            panel_specs.append(Panel("Omics risk: adjusted hazard ratio per SD", OMICS_RATIO))
            text += (
                " The adjusted hazard ratio is that of the omics risk in the multivariable Cox model below. "
                "Its p-value is that of the likelihood-ratio test, which decides whether the omics add to "
                "the covariates; the gain in C is the effect's size."
            )
            if len(self.result.reported_cohorts) > 1:
                text += " The pooled test is stratified by cohort."
        metrics = ["c_index", "clinical_c_index", "c_index_gain", "hazard_ratio_per_sd", OMICS_RATIO]
        table = self._write_metrics_table("discrimination", metrics)
        figure = self._write_forest("forest", panel_specs)
        return Section("Discrimination", text, [figure], [table], findings=describe_findings(self.result))

    def _write_risk_groups_section(self) -> Section:
        path = get_figure_path(self.output_directory, "kaplan_meier")
        figure = figures.write_kaplan_meier(path, self.result, self.watermark)
        designs = dict.fromkeys(describe_curves(cohort.outcomes) for cohort in self.result.reported_cohorts)
        text = " ".join(["The cut-offs between the risk groups were fixed in the training cohort.", *designs])
        table = self._write_metrics_table("risk_groups", ["hazard_ratio", "logrank_p", "gray_p"])
        return Section("Risk groups", text.strip(), [figure], [table])

    def _write_calibration_section(self) -> Section:
        result, axis = self.result, self._axis
        text = (
            "A calibration slope of 1 means that the predicted hazards differ as much as they should; below "
            "1 they are too extreme."
        )
        panel_specs, figure_paths = [], []
        for time in result.times:
            if select_metric_rows(result.metrics, "observed_to_expected", time)["estimate"].notna().any():
                time_label = axis.format_time(time)
                panel_specs.append(Panel(f"AUC at {time_label}", "auc", time, "clinical_auc"))
                panel_specs.append(
                    Panel(
                        f"Observed/expected {axis.event_plural} by {time_label}", "observed_to_expected", time
                    )
                )
        if len(result.calibration):
            text += (
                f" The observed/expected ratio is above 1 where there were more {axis.event_plural} than "
                "predicted. Each point of a calibration plot is a group of patients, with the 95% confidence "
                f"interval of its {axis.estimator_name} estimate. Times beyond a cohort's follow-up have no "
                "estimate."
            )
            path = get_figure_path(self.output_directory, "calibration")
            figure_paths.append(figures.write_calibration(path, result, self.watermark))
            path = get_figure_path(self.output_directory, "roc")
            figure_paths.append(figures.write_roc_curves(path, result, self.watermark))
        else:
            text += (
                " The AUC, calibration plots and decision curves require a known time unit, and follow-up "
                "that reaches the evaluation time."
            )
        figure_paths.append(
            self._write_forest(
                "forest_calibration", [*panel_specs, Panel("Calibration slope", "calibration_slope")]
            )
        )
        metrics = ["calibration_slope", "auc", "clinical_auc", "observed_to_expected", "brier", "brier_km"]
        return Section(
            "Calibration and AUC", text, figure_paths, [self._write_metrics_table("calibration", metrics)]
        )

    def _write_decision_curves_section(self) -> Section:
        path = get_figure_path(self.output_directory, "decision_curve")
        figure = figures.write_decision_curves(path, self.result, self.watermark)
        text = (
            f"A patient is treated if their predicted probability of {self._axis.endpoint.event} "
            "reaches the threshold. The net benefit is the proportion of true positives minus the "
            "proportion of false positives times the odds of the threshold. The model is useful at "
            "thresholds where its curve is the highest."
        )
        return Section("Decision curves", text, [figure])

    def _write_cox_section(self) -> Section:
        fits = fit_cox_tables(self.result)
        if format_covariates(self.result):
            return write_cox_section(fits, self.output_directory, self.watermark, COX_TEXT)
        return write_cox_section(fits, self.output_directory, self.watermark, title="Cox model of the risk")

    def _write_forest(self, name: str, panel_specs: Sequence[Panel]) -> Path:
        return write_forest(
            get_figure_path(self.output_directory, name),
            self.result.metrics,
            list_row_names(self.result),
            panel_specs,
            self.watermark,
        )

    def _write_metrics_table(self, name: str, metrics: Sequence[str]) -> pd.DataFrame:
        """Write the rows of `metrics` as `tables/NAME` and return the formatted table."""
        rows = self.result.metrics
        rows = rows[rows["metric"].isin(metrics) & rows["cohort"].isin(list_row_names(self.result))]
        rows = rows.iloc[np.lexsort([rows["time"], rows["metric"].map(metrics.index)])]
        display_table = pd.DataFrame([self._format_row(row) for _, row in rows.iterrows()])
        display_table = clear_repeated_labels(display_table.loc[:, display_table.ne("").any()])
        return write_table(
            rows,
            self.output_directory,
            name,
            name.replace("_", " ").capitalize(),
            self.watermark,
            display_table,
        )

    def _format_row(self, row: pd.Series) -> dict[str, str]:
        title, _, _, spec = STATISTICS[row["metric"]]
        # The slope's p-value tests slope = 0, and could be misread as a test of calibration.
        # That of the gain could be misread as the test of added value.
        is_tested = not np.isnan(row["p"]) and row["metric"] not in ("calibration_slope", "c_index_gain")
        has_estimate = row["metric"] not in TESTS
        return {
            "Statistic": title
            if np.isnan(row["time"])
            else f"{title} at {self._axis.format_time(row['time'])}",
            "Cohort": row["cohort"],
            "Estimate": format_number(row["estimate"], spec) if has_estimate else "",
            "95% interval": format_capped_interval(row, spec) if has_estimate else "",
            "p": format_p_value(row["p"]) if is_tested else "",
            "I²": "" if np.isnan(row["i_squared"]) else f"{row['i_squared']:.0%}",
        }
