"""Summary tables of runs, for the terminal and for notebooks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.records import RunRecord, SplitResult
from mdjl_cli.formatting import format_interval
from mdjl_cli.stats.metrics import METRICS

SIMULATED = "These data are simulated: the result does not apply to any real cancer."
SETTINGS_WITH_COLUMNS = ("dataset", "dataset.path", "model")
OPTIONAL_COLUMNS = {"omics_p": "Omics p", "gray_p": "Gray's p", "interaction_p": "Interaction p"}


def build_overview(
    summaries: Sequence[Mapping[str, Any]], swept: Sequence[Mapping[str, str]] | None = None
) -> pd.DataFrame:
    """Build a display table with one row per run, from its summary and its `swept` settings."""
    rows = []
    for summary, values in zip(summaries, swept or [{}] * len(summaries), strict=True):
        row = {"Dataset": summary["dataset"], "Model": summary["model"]}
        row |= {key: value for key, value in values.items() if key not in SETTINGS_WITH_COLUMNS}
        row["C-index"] = summary["c_index_mean"]
        row["SD"] = summary["c_index_sd"]
        row["95% interval"] = format_interval(summary["c_index_low"], summary["c_index_high"])
        row["Log-rank p"] = summary["logrank_p"]
        row["Hazard ratio"] = summary["hazard_ratio"]
        for name, metric in METRICS.items():
            if metric.short_title and f"{name}_mean" in summary:
                row[metric.short_title] = summary[f"{name}_mean"]
        row |= {title: summary[name] for name, title in OPTIONAL_COLUMNS.items() if name in summary}
        rows.append(row)
    return pd.DataFrame(rows)


def build_group_overview(splits: pd.DataFrame) -> pd.DataFrame:
    """Build a display table of the groups that `splits=groups` tested; empty for other protocols."""
    headings = {"group_name": "Group tested", "n_test": "Patients", "c_index": "C-index"}
    return splits[list(headings)].rename(columns=headings) if "group_name" in splits else pd.DataFrame()


def build_subgroup_overview(subgroups: pd.DataFrame) -> pd.DataFrame:
    """Build a display table of a run's `subgroups`."""
    rows = [
        {
            "Subgroup": f"{row.column}: {row.value}",
            "Patients": row.n_patients,
            "Events": row.n_events,
            "C-index": row.c_index,
            "95% interval": format_interval(row.c_index_low, row.c_index_high),
        }
        for row in subgroups.itertuples()
    ]
    return pd.DataFrame(rows)


def describe_batch_effect(summary: Mapping[str, Any]) -> str:
    """Describe the C-index within batches if it differs from the run's; else return an empty string."""
    if "within_batch_column" not in summary:
        return ""
    column = summary["within_batch_column"]
    value, low, high = (summary[f"within_batch_c_index{suffix}"] for suffix in ("", "_low", "_high"))
    comparison = "still better than chance" if low > 0.5 else "not shown to be better than chance"
    cause = "inflate" if value < summary["c_index_mean"] else "lower"
    return (
        f"Among patients with the same {column}, the C-index is {value:.3f} (95% interval "
        f"{format_interval(low, high)}), which is {comparison}. Differences between the values of {column} "
        f"{cause} the run's scores and tests; set strata={column} to remove them."
    )


def collect_warnings(record: RunRecord, summary: Mapping[str, Any]) -> list[str]:
    """Collect the warnings to show with a run's scores."""
    lines = [
        *record.notices,
        describe_batch_effect(summary),
        summary["notes"],
        SIMULATED if record.simulated else "",
    ]
    return [line for line in lines if line]


def build_tuning_table(record: RunRecord, results: Sequence[SplitResult]) -> pd.DataFrame:
    """Build a table of `split`, each tuned setting, `inner_c_index` and `chosen`; empty unless tuned."""
    rows = [
        {"split": result.split, **candidate, "inner_c_index": score, "chosen": index == result.chosen}
        for result in results
        if result.inner_scores is not None
        for index, (candidate, score) in enumerate(
            zip(record.get_candidates(result), result.inner_scores, strict=True)
        )
    ]
    return pd.DataFrame(rows or {"split": np.array([], int), "inner_c_index": [], "chosen": []})


def format_chosen_candidate(record: RunRecord, result: SplitResult) -> str:
    """Format the candidate that a split selected as command-line overrides; empty if it was not tuned."""
    candidate = {} if result.chosen is None else record.get_candidates(result)[result.chosen]
    return " ".join(f"{key}={value}" for key, value in candidate.items())


def format_tuning_choices(record: RunRecord, results: Sequence[SplitResult]) -> str:
    """Format how often each candidate of a tuned run was chosen."""
    counts = Counter(format_chosen_candidate(record, result) for result in results)
    parts = [f"{candidate} in {count}" for candidate, count in counts.most_common()]
    return f"Chosen within the training patients of {len(results)} splits: {'; '.join(parts)}."
