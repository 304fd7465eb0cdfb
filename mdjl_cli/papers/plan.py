"""Expand a paper's plan (configs/paper/) into the runs that its tables and figures require."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from mdjl_cli.errors import MdjlError
from mdjl_cli.files import sanitize_name
from mdjl_cli.papers.datasets import PaperDataset
from mdjl_cli.settings.commands.papers import ItemPlan, Overrides, PaperPlan, ReproduceSettings


class CurvePoint(NamedTuple):
    """The fusion setting that a sensitivity curve varies, and its value at one point."""

    setting: str
    value: int


@dataclass(frozen=True)
class PlannedRun:
    """One run of a reproduction. Equal `changes` give the same `directory`, so items share runs.

    Attributes:
        cohort, model: the labels that tables show.
        views: the model's input views; empty for all views.
        varied: the run's point on a sensitivity curve, or None.
        directory: the run directory, relative to the output directory.
        changes: `mdjl train` overrides, applied on top of the settings common to all runs.
    """

    cohort: str
    model: str
    views: tuple[str, ...]
    varied: CurvePoint | None
    directory: str
    changes: Overrides


def select_items(paper: PaperPlan, only: list[str]) -> dict[str, ItemPlan]:
    """Select the items named in `only` and their dependencies, in plan order; all if `only` is empty."""
    if not only:
        return paper.items
    if unknown_names := [name for name in only if name not in paper.items]:
        raise MdjlError(
            f"Unknown item '{unknown_names[0]}' in only=. Expected one of: {', '.join(paper.items)}."
        )
    required_names = {dependency for name in only for dependency in [name, *paper.items[name].needs]}
    return {name: item for name, item in paper.items.items() if name in required_names}


def plan_runs(settings: ReproduceSettings, item: ItemPlan, datasets: list[PaperDataset]) -> list[PlannedRun]:
    """List the runs that `item` requires on `datasets`."""
    if item.views and settings.preprocess.use_views:
        raise MdjlError(
            f"preprocess.use_views={settings.preprocess.use_views} is not supported: this paper sets it for "
            "each run. Remove it, and select views with views=[...]."
        )
    if settings.compact and not settings.paper.compact:
        raise MdjlError("compact=true is not supported: this paper's models have no compact form. Remove it.")
    return [
        _build_planned_run(settings, item, dataset, model, views, varied, fusion)
        for dataset in datasets[: item.most_cohorts]
        for views in _list_view_sets(item, dataset)
        for model in item.models
        for varied, fusion in _iter_fusion_settings(item)
    ]


def _list_view_sets(item: ItemPlan, dataset: PaperDataset) -> list[tuple[str, ...]]:
    if not item.views:
        return [()]
    views = list(dataset.cohort.patients.views)
    preferred = [view for name in item.prefer_views for view in views if view.casefold() == name]
    selected_views = list(dict.fromkeys(preferred + views))[: item.most_views]
    return [
        group for size in range(1, item.views + 1) for group in combinations(sorted(selected_views), size)
    ]


def _iter_fusion_settings(item: ItemPlan) -> Iterator[tuple[CurvePoint | None, Overrides]]:
    if not item.fusion:
        yield None, {}
    for name, curve in item.fusion.items():
        for value in curve.values:
            fusion: Overrides = {str(setting): fixed_value for setting, fixed_value in curve.at.items()}
            yield CurvePoint(name, value), fusion | {name: value}


def _build_planned_run(
    settings: ReproduceSettings,
    item: ItemPlan,
    dataset: PaperDataset,
    model: str,
    views: tuple[str, ...],
    varied: CurvePoint | None,
    fusion: Overrides,
) -> PlannedRun:
    paper = settings.paper
    splits = item.splits or paper.splits
    changes = dataset.changes | {"model": model, "splits": splits} | paper.models.get(model, {})
    parts = [_sanitize_directory_part(model)]
    if settings.compact and model in paper.compact:
        changes |= paper.compact[model]
        parts.append("compact")
    if views:
        changes["preprocess.use_views"] = list(views)
        parts.append(".".join(map(_sanitize_directory_part, views)))
    non_default = {
        name: value for name, value in sorted(fusion.items()) if value != getattr(settings.fusion, name)
    }
    changes |= {f"fusion.{name}": value for name, value in non_default.items()}
    parts += [f"{name}{value}" for name, value in non_default.items()]
    if model == paper.audited and not non_default:
        changes["audit"] = True
    if dataset.horizon is not None:
        changes["model.horizon"] = dataset.horizon
    if (split_count := settings.splits.n) is not None:
        changes["splits.n"] = (
            min(max(split_count, 2), len(dataset.cohort)) if splits == "loo" else split_count
        )
    directory = (
        f"runs/{_sanitize_directory_part(dataset.label)}/{_sanitize_directory_part(splits)}/{'-'.join(parts)}"
    )
    return PlannedRun(dataset.label, model, views, varied, directory, changes)


def _sanitize_directory_part(name: str) -> str:
    """Sanitize `name` for a directory name, replacing the dots and hyphens that act as separators."""
    return sanitize_name(name, punctuation="_")
