"""List the settings of a reproduction that depart from the paper's experiment."""

from typing import Any

from mdjl_cli.settings.commands.papers import ReproduceSettings
from mdjl_cli.settings.commands.training import OutputSettings
from mdjl_cli.settings.overrides import flatten_settings, format_override
from mdjl_cli.settings.presets import list_presets

# These select what is run, where, and how it is displayed. Every other setting can change a result.
NEUTRAL_SETTINGS = {
    *OutputSettings.model_fields,
    "data_dir",
    "device",
    "workers",
    "datasets",
    "only",
    "time_unit",
}
LABELS = {
    "compact": "Compact MDJL",
    "epochs": "At most {} epochs",
    "splits.n": "{} splits",
    "covariates": "With covariates",
    "select": "Selected patients",
}


def list_departures(settings: ReproduceSettings) -> list[str]:
    """Label each result-affecting setting that differs from the paper's plan and the defaults."""
    is_preset = settings.paper.name in list_presets("paper")
    reference = ReproduceSettings.from_values({"paper": settings.paper.name} if is_preset else {})
    paper = reference.paper if is_preset else settings.paper
    expected = _flatten(reference.model_copy(update={"paper": paper}))
    expected |= {f"fusion.{name}": value for name, value in paper.fusion.items()}
    changed = {
        name: value
        for name, value in _flatten(settings).items()
        # A horizon for a cohort that the paper does not have completes its plan.
        if value != expected.get(name, value if name.startswith("paper.horizon_years.") else None)
    }
    labelled = [label.format(changed.pop(name)) for name, label in LABELS.items() if name in changed]
    return labelled + [f"{name}={format_override(value)}" for name, value in changed.items()]


def _flatten(settings: ReproduceSettings) -> dict[str, Any]:
    values = settings.model_dump(mode="json", exclude=NEUTRAL_SETTINGS)
    return flatten_settings(values | {"select": bool(settings.select)})
