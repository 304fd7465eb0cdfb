"""Group runs by cohort, and label each by the settings in which it differs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from mdjl_cli.evaluation.paired_comparison import require_same_splits
from mdjl_cli.evaluation.results import Run
from mdjl_cli.settings.overrides import flatten_settings, format_override

# These settings have no effect on risk, or repeat another setting.
UNLABELLED_SETTINGS = ("calibrate", "audit", "report", "subgroups", "model.max_epochs", "tune")


def label_runs(runs: Sequence[Run]) -> dict[str, dict[str, Run]]:
    """Index `runs` by cohort label, then by run label.

    Runs on one dataset are one cohort, unless its `dataset.*` settings give them different outcomes.
    """
    runs_by_dataset = defaultdict(list)
    for run in runs:
        runs_by_dataset[run.record.dataset].append(run)
    cohorts = defaultdict(list)
    for name, members in runs_by_dataset.items():
        outcomes = {(*run.record.time, *run.record.event) for run in members}
        for run, differences in zip(members, _find_differing_settings(members), strict=True):
            dataset_settings = [
                text for text in differences if text.startswith("dataset.") and len(outcomes) > 1
            ]
            cohorts[" ".join([name, *(text.removeprefix("dataset.") for text in dataset_settings)])].append(
                run
            )
    return {cohort: _index_by_label(members) for cohort, members in cohorts.items()}


def require_paired(runs: Sequence[Run]) -> None:
    """Raise `MdjlError` if two runs of one cohort have different splits."""
    for members in label_runs(runs).values():
        for first, second in pairwise(members.values()):
            require_same_splits(first, second)


def _index_by_label(runs: list[Run]) -> dict[str, Run]:
    labels = [
        " ".join([r.record.model, *texts])
        for r, texts in zip(runs, _find_differing_settings(runs), strict=True)
    ]
    counts = Counter(labels)
    return {
        label if counts[label] == 1 else f"{label} ({suffix})": run
        for label, suffix, run in zip(labels, _make_unique_suffixes(runs), runs, strict=True)
    }


def _make_unique_suffixes(runs: list[Run]) -> list[str]:
    """Return a distinct suffix per run: its directory name, else its path, else its number."""
    directories = [run.folder for run in runs if run.folder]
    for suffixes in (
        [directory.name for directory in directories],
        [str(directory) for directory in directories],
    ):
        if len(set(suffixes)) == len(runs):
            return suffixes
    return [str(number) for number in range(1, len(runs) + 1)]


def _find_differing_settings(runs: list[Run]) -> list[list[str]]:
    """Return per run `name=value` for each setting whose value differs between `runs`.

    `model.*` settings are compared only among runs of that model.
    """
    values = defaultdict(set)
    settings = []
    for run in runs:
        run_settings = {}
        for name, value in flatten_settings(run.record.settings).items():
            name = name.replace("model.fusion.", "fusion.")
            if name not in UNLABELLED_SETTINGS:
                key = (name, run.record.model if name.startswith("model.") else "")
                run_settings[key] = format_override(value)
                values[key].add(run_settings[key])
        settings.append(run_settings)
    return [
        [f"{key[0]}={value}" for key, value in run_settings.items() if len(values[key]) > 1]
        for run_settings in settings
    ]
