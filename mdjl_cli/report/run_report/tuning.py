"""The report section on hyperparameter tuning."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_number
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import BLUE, RED, create_panels, get_figure_path
from mdjl_cli.report.tables import format_table, write_table

SELECTION_CAPTION = (
    "The scores above evaluate this whole procedure. The inner C-index is for selection only: that of the "
    "selected candidate is optimistically biased, so it is not a performance estimate."
)


def write_tuning_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `figures/tuning` and `tables/tuning`; return None if `run` was not tuned."""
    if not run.record.candidates:
        return None
    write_section = _write_search_section if run.record.settings.get("tune_trials") else _write_grid_section
    return write_section(run, output_directory, watermark)


def _write_search_section(run: Run, output_directory: Path, watermark: str) -> Section:
    """Plot the progress of each split's Optuna search, and tabulate the values that it selected."""
    trials = run.tuning
    path = get_figure_path(output_directory, "tuning")
    with create_panels(path, 1, 5.5, 3.4, watermark) as (axes,):
        for _, scores in trials.groupby("split")["inner_c_index"]:
            best_scores = np.fmax.accumulate(scores.to_numpy())
            axes.step(np.arange(len(scores)) + 1, best_scores, where="post", color=BLUE, alpha=0.5, lw=1)
        selected = trials.assign(trial=trials.groupby("split").cumcount() + 1)[trials["chosen"]]
        axes.plot(selected["trial"], selected["inner_c_index"], "o", color=RED, markersize=4)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(
            title="Hyperparameter search in each split", xlabel="Trial", ylabel="Best inner C-index so far"
        )
    table = selected.drop(columns="chosen")
    keys = list(run.record.candidates[0])
    display_table = format_table(table[["split", "trial"]]).assign(
        **{key: table[key].to_list() for key in keys},
        **{"Inner C-index": table["inner_c_index"].map(format_number).to_list()},
    )
    text = (
        "Nested cross-validation: in each split, Optuna sampled hyperparameters and scored each trial by "
        f"inner cross-validation on the training set. The best trial (marked) was fitted. {SELECTION_CAPTION}"
    )
    formatted = write_table(
        table, output_directory, "tuning", "Selected hyperparameters", watermark, display_table
    )
    return Section("Hyperparameter tuning", text, [path], [formatted])


def _write_grid_section(run: Run, output_directory: Path, watermark: str) -> Section:
    labels = [
        " ".join(f"{key}={value}" for key, value in candidate.items()) for candidate in run.record.candidates
    ]
    inner_scores = pd.DataFrame([result.inner_scores for result in run.results])
    chosen_indices = np.array([result.chosen for result in run.results])
    path = get_figure_path(output_directory, "tuning")
    width = 3.2 + 0.07 * max(map(len, labels)) + 0.14 * min(len(chosen_indices), 25)
    with create_panels(path, 1, width, 1.5 + 0.24 * len(labels), watermark) as (axes,):
        image = axes.imshow(inner_scores.T, cmap="Blues", aspect="auto", interpolation="nearest")
        marker_size = 6 if len(chosen_indices) <= 40 else 2.5
        axes.plot(
            range(len(chosen_indices)),
            chosen_indices,
            "o",
            color="white",
            mec="black",
            markersize=marker_size,
            mew=marker_size / 8,
        )
        axes.figure.colorbar(image, ax=axes, label="Inner C-index", aspect=12)
        axes.set_yticks(range(len(labels)), labels)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(title="Selected candidate per split", xlabel="Split")
        if run.record.split_names:
            axes.set_xticks(range(len(chosen_indices)), run.record.split_names, rotation=30, ha="right")
            axes.set_xlabel(f"Held-out {get_label(run.record.settings['splits']['column'])}")
    counts = np.bincount(chosen_indices, minlength=len(labels))
    table = pd.DataFrame({"candidate": labels, "times_chosen": counts, "inner_c_index": inner_scores.mean()})
    text = (
        "Nested cross-validation: in each split, every hyperparameter candidate was scored by inner "
        f"cross-validation on the training set, and the best one (marked) was fitted. {SELECTION_CAPTION}"
    )
    formatted = write_table(table, output_directory, "tuning", "Hyperparameter candidates", watermark)
    return Section("Hyperparameter tuning", text, [path], [formatted])
