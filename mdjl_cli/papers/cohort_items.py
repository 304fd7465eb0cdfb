"""Paper items that describe the cohorts."""

from collections import defaultdict

import numpy as np
import pandas as pd

from mdjl_cli.papers.item import Item
from mdjl_cli.report import plots
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import create_panels
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.stats.kaplan_meier import compute_median_follow_up
from mdjl_cli.stats.labels import DIED, SURVIVED, UNLABELLED, make_horizon_labels


def write_cohort_table(item: Item) -> Section:
    """Tabulate each cohort's patients, events and features, and for classifiers the class sizes."""
    has_classes = bool(item.paper.horizon_years)
    events = _get_event_plural(item)
    rows = []
    for dataset in item.datasets:
        outcomes, features = dataset.cohort.outcomes, dataset.cohort.patients.features
        row = {"dataset": dataset.label, "patients": len(outcomes), events: outcomes.event.sum()}
        if has_classes:
            horizon = dataset.horizon or float(np.median(outcomes.time[outcomes.event]))
            labels = make_horizon_labels(outcomes, horizon)
            classes = {"survived": SURVIVED, "died": DIED, "unlabelled": UNLABELLED}
            if events != "deaths":
                classes = {"event_free": SURVIVED, "with_event": DIED, "unlabelled": UNLABELLED}
            row |= {"horizon": horizon} | {name: (labels == code).sum() for name, code in classes.items()}
        else:
            row["median_time"] = np.median(outcomes.time)
            row["median_follow_up"] = compute_median_follow_up(outcomes)
        feature_counts = ", ".join(f"{view} {len(names)}" for view, names in features.items())
        rows.append(row | {"time_unit": outcomes.unit or "not stated", "features": feature_counts})
    text = "Counted from the files that were read, not copied from the paper."
    if not has_classes:
        text += " The median time is that of all observed times; the follow-up is by reverse Kaplan-Meier."
    else:
        text += " Unlabelled patients were censored before the horizon."
    if has_classes and any(dataset.horizon is None for dataset in item.datasets):
        text += (
            f" A cohort without a configured horizon is counted at the median time of its {events}; "
            "each fit uses the median of its own training set."
        )
    return item.build_section(text, item.write_table(pd.DataFrame(rows)))


def write_survival_times(item: Item) -> Section:
    """Plot a box of observed times per cohort, with a separate panel for unknown time units."""
    by_label: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for dataset in item.datasets:
        axis = TimeAxis(dataset.cohort.outcomes.unit)
        by_label[axis.label][dataset.label] = axis.convert_time(dataset.cohort.outcomes.time)
    width, height = plots.compute_box_panel_size(
        [dataset.label for dataset in item.datasets], len(item.datasets)
    )
    with create_panels(
        item.figure_path, len(by_label), width + 1, height, item.watermark, columns=1
    ) as all_axes:
        for axes, (label, times) in zip(all_axes, by_label.items(), strict=True):
            plots.plot_boxes(axes, list(times.values()), list(map(get_label, times)))
            axes.set(xlabel=label, xlim=(0, None))
    text = f"Times of {_get_event_plural(item)} and of last follow-up; each point is a patient."
    return item.build_section(text, has_figure=True)


def _get_event_plural(item: Item) -> str:
    """Return the plural event name common to all cohorts, or "events" if they differ."""
    event_names = {dataset.cohort.outcomes.endpoint.event for dataset in item.datasets}
    return f"{event_names.pop()}s" if len(event_names) == 1 else "events"
