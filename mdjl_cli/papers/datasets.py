"""Load the cohorts on which a paper is reproduced."""

from collections.abc import Callable
from dataclasses import dataclass

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import DAYS_PER_UNIT
from mdjl_cli.settings.commands.papers import Overrides, ReproduceSettings
from mdjl_cli.settings.presets import list_presets


@dataclass(frozen=True)
class PaperDataset:
    """One cohort of a reproduction.

    Attributes:
        label: the unique name shown in tables.
        name: the name in the paper's plan, shared by all variants of a dataset.
        changes: the `mdjl train` overrides that load the cohort.
        horizon: the paper's classification horizon in the cohort's time unit; None if the plan has none.
    """

    label: str
    name: str
    changes: Overrides
    cohort: Cohort
    horizon: float | None


def list_dataset_presets() -> list[str]:
    """List the dataset presets: the entries of `datasets` that are not treated as paths."""
    return [name for name in list_presets("dataset") if name != "folder"]


def read_datasets(
    settings: ReproduceSettings, load_cohort: Callable[[Overrides], Cohort]
) -> list[PaperDataset]:
    """Load the cohorts of `settings.datasets`, followed by their variants from `paper.readings`.

    Args:
        settings: each entry of `settings.datasets` is a preset name or a path.
        load_cohort: loads the cohort that the given `mdjl train` overrides select.
    """
    entries, presets = settings.datasets or settings.paper.datasets, list_dataset_presets()
    if not entries:
        raise MdjlError(
            "datasets is empty, and this paper's cohorts cannot be downloaded. Specify at least one cohort, "
            "as in 'datasets=[my_study,simulated]'."
        )
    overrides_by_entry = {
        entry: {"dataset": entry} if entry in presets else {"dataset": "folder", "dataset.path": entry}
        for entry in entries
    }
    cohorts = {entry: load_cohort(overrides) for entry, overrides in overrides_by_entry.items()}
    names = [cohort.name for cohort in cohorts.values()]
    datasets, variants = [], []
    for entry, cohort in cohorts.items():
        label = cohort.name if names.count(cohort.name) == 1 else entry
        name = (entry if entry in presets else cohort.name).casefold()
        horizon = _compute_horizon(settings, name, cohort)
        datasets.append(PaperDataset(label, name, overrides_by_entry[entry], cohort, horizon))
        if entry in presets and (variant := settings.paper.readings.get(entry)):
            overrides = overrides_by_entry[entry] | variant.settings
            variants.append(
                PaperDataset(f"{label} ({variant.label})", name, overrides, load_cohort(overrides), horizon)
            )
    return datasets + variants


def _compute_horizon(settings: ReproduceSettings, name: str, cohort: Cohort) -> float | None:
    by_name = {key.casefold(): years for key, years in settings.paper.horizon_years.items()}
    years = by_name.get(name)
    if years is None:
        return None
    unit = cohort.outcomes.unit or settings.time_unit
    horizon = years * DAYS_PER_UNIT["years"] / DAYS_PER_UNIT[unit]
    max_time = cohort.outcomes.time.max()
    if horizon > max_time:
        raise MdjlError(
            f"paper.horizon_years.{name}={years:g} exceeds the longest follow-up in {cohort.name}, which is "
            f"{max_time:g} {unit}. Set a shorter horizon, or set time_unit= if the cohort's files do not "
            "state their unit."
        )
    return horizon
