"""Summarize a run's results in sentences, for the top of a report."""

import numpy as np

from mdjl_cli.evaluation.overview import describe_batch_effect
from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_count, format_number, format_p_value
from mdjl_cli.report.formatting import format_estimate, format_metric
from mdjl_cli.report.plots import get_time_axis
from mdjl_cli.report.run_report.learning_curve import describe_learning_curve
from mdjl_cli.stats.score import ALPHA


def describe_findings(run: Run) -> list[str]:
    """Describe the C-index, the gain over the covariates, the risk groups and, if present, the accuracy."""
    row = run.row
    scope = "" if run.record.stratum is None else ", compared within strata,"
    lines = [
        f"Harrell's C-index on held-out patients{scope} is {format_metric(row, 'c_index')}. "
        f"{describe_batch_effect(row) or describe_chance_comparison(run)}"
    ]
    if has_clinical_baseline(run):
        lines.append(_describe_added_value(run))
    lines.append(_describe_risk_groups(run))
    if "gray_p" in row:
        conclusion = "differ" if row["gray_p"] < ALPHA else "are not shown to differ"
        lines.append(
            f"That hazard ratio is cause-specific. With competing events counted, the groups {conclusion} "
            f"in cumulative incidence: Gray's p = {format_p_value(row['gray_p'])}."
        )
    if not np.isnan(row.get("interaction_p", np.nan)):
        conclusion = "depends" if row["interaction_p"] < ALPHA else "is not shown to depend"
        lines.append(
            f"The treatment's hazard ratio {conclusion} on the held-out risk: interaction p = "
            f"{format_p_value(row['interaction_p'])}."
        )
    if "accuracy_mean" in row:
        lines.append(
            f"Accuracy at {get_time_axis(run).format_time(row['horizon'])} is "
            f"{format_metric(row, 'accuracy')}; the majority-class baseline is "
            f"{format_number(row['majority_rate_mean'])}."
        )
    if not run.learning_curve.empty:
        lines.append(describe_learning_curve(run.learning_curve))
    return lines


def collect_run_notices(run: Run) -> list[str]:
    """Return the run's warnings on data and settings, followed by those of its fits."""
    record, notes = run.record, run.row["notes"]
    if not notes:
        return list(record.notices)
    views = ", ".join(record.views) or "no view"
    return [*record.notices, f"{record.model} on {record.dataset} ({views}): {notes}"]


def describe_chance_comparison(run: Run) -> str:
    """Describe whether the confidence interval of the C-index excludes 0.5."""
    row = run.row
    if np.isnan(row["c_index_low"]):
        return "Too few predictions could be scored for a confidence interval."
    if row["c_index_low"] > 0.5:
        return "That is better than chance (0.5)."
    if row["c_index_high"] < 0.5:
        return "That is worse than chance (0.5): the risk ranking is reversed."
    return "That is not significantly different from chance (0.5)."


def is_clinical_model(run: Run) -> bool:
    """Return whether the run's model is the covariate-only Cox model."""
    return run.record.settings["model"].get("estimator") == "clinical_cox"


def has_clinical_baseline(run: Run) -> bool:
    """Return whether the run has covariate-only scores and its model is not itself that baseline."""
    return "clinical_c_index_mean" in run.row and not is_clinical_model(run)


def _describe_added_value(run: Run) -> str:
    """Describe the adjusted test of the held-out risk, with the gain in the C-index as its size."""
    row = run.row
    baseline = f"The covariates alone reach {format_metric(row, 'clinical_c_index')}."
    gain = format_metric(row, "omics_gain", "+.3f")
    if np.isnan(row["omics_p"]):
        return f"{baseline} The model's C-index differs from that by {gain}."
    is_significant = row["omics_p"] < ALPHA
    conclusion = "adds information" if is_significant else "is not shown to add information"
    if row["omics_gain_high"] < 0:
        comment = " On its own, the model ranks patients worse than the covariates do."
    elif is_significant and not row["omics_gain_low"] > 0:
        comment = " The C-index is less sensitive than the test, and the size of the gain is uncertain."
    elif not is_significant and row["omics_gain_low"] > 0:
        comment = " That gain may come from a better fit of the covariates themselves."
    else:
        comment = ""
    return (
        f"{baseline} The model {conclusion} to them (adjusted score test, p = "
        f"{format_p_value(row['omics_p'])}); its C-index differs by {gain}.{comment}"
    )


def _describe_risk_groups(run: Run) -> str:
    row, n_permutations = run.row, run.estimates.n_permutations
    if not row["logrank_p"] < ALPHA:
        conclusion = f"are not shown to differ in {run.record.endpoint.name}"
    elif row["hazard_ratio"] > 1:
        conclusion = f"differ in {run.record.endpoint.name}"
    else:
        conclusion = "differ in the wrong direction"
    ratio = format_estimate(row["hazard_ratio"], row["hazard_ratio_low"], row["hazard_ratio_high"], ".2f")
    method = f" from {format_count(n_permutations, 'permutation')}" if n_permutations else ""
    has_two_groups = len(run.estimates.test_sets[0].group_names) == 2
    groups = "high-risk and low-risk groups" if has_two_groups else "upper and lower halves by risk"
    return (
        f"The {groups} {conclusion}: hazard ratio {ratio}, "
        f"log-rank p = {format_p_value(row['logrank_p'])}{method}.{_explain_disagreement(run)}"
    )


def _explain_disagreement(run: Run) -> str:
    """Explain a log-rank test that disagrees with the interval of the hazard ratio or of the C-index."""
    row, n_permutations = run.row, run.estimates.n_permutations
    if np.isnan(row["logrank_p"]):
        return ""
    is_significant = row["logrank_p"] < ALPHA
    if n_permutations and 1 / (n_permutations + 1) >= ALPHA:
        return f" So few permutations cannot give a p-value below {ALPHA}."
    if n_permutations and is_significant != (row["hazard_ratio_low"] > 1 or row["hazard_ratio_high"] < 1):
        return " The interval is an approximation; the permutation test decides."
    if np.isnan(row["c_index_low"]):
        return ""
    beats_chance = row["c_index_low"] > 0.5 or row["c_index_high"] < 0.5
    if beats_chance and not is_significant:
        return " Two groups keep less information than the ranking, which does differ from chance."
    if is_significant and not beats_chance:
        return (
            " The C-index measures the whole ranking, and its interval includes 0.5, so the evidence of "
            "prognostic value is borderline."
        )
    return ""
