"""The search space of `tune=true`: a grid of candidates, or distributions for Optuna to sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

from pydantic import Field, PrivateAttr

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.overrides import format_override
from mdjl_cli.settings.schema import Count, Flag, Settings

# The sections that define the pipeline. All others select patients or splits, and cannot be tuned.
TUNABLE_SECTIONS = ("model", "fusion", "preprocess", "epochs", "precision", "prior", "borrow")
DEFAULT_TRIALS = 50


class Candidate(NamedTuple):
    """The serialized value of each swept setting, and the complete settings with those values."""

    swept: dict[str, str]
    settings: Any


# Validates the command's settings with one value for each tuned setting. It must be picklable.
type Resolver = Callable[[dict[str, Any]], Candidate]


@dataclass(frozen=True)
class SearchSpace:
    """The hyperparameter values to choose from.

    Attributes:
        candidates: every point of a grid; for a search, boundary points that validate the ranges.
        axes: per setting, a list of values or an Optuna `FloatDistribution` or `IntDistribution`.
        n_trials: the number of points that Optuna samples; None for an exhaustive grid.
    """

    candidates: list[Candidate]
    axes: dict[str, Any]
    n_trials: int | None
    resolve: Resolver = field(repr=False)

    @property
    def labels(self) -> list[dict[str, str]]:
        """The swept values of each grid point; for a search, a single entry with each setting's range."""
        if self.n_trials is None:
            return [candidate.swept for candidate in self.candidates]
        return [{key: _format_axis(axis) for key, axis in self.axes.items()}]


class TuningSettings(Settings):
    """The settings of hyperparameter tuning."""

    tune: Flag = Field(False, description="choose among the swept values by inner cross-validation")
    tune_trials: Count | None = Field(
        None, description="Optuna trials per tuning; null: the whole grid, or 50 with an interval()"
    )
    _search_space: SearchSpace | None = PrivateAttr(None)

    @property
    def search_space(self) -> SearchSpace | None:
        """The space that `build_tuned_settings` attached; None if nothing is tuned."""
        return self._search_space


def is_tunable(key: str) -> bool:
    """Return whether the dotted setting `key` is a hyperparameter of the pipeline."""
    return key.partition(".")[0] in TUNABLE_SECTIONS


def build_tuned_settings(axes: Mapping[str, Any], resolve: Resolver) -> Any:
    """Return the settings of the first candidate, with the search space of `axes` attached."""
    boundaries = {
        key: axis if isinstance(axis, list) else [axis.low, axis.high] for key, axis in axes.items()
    }
    first_point = {key: values[0] for key, values in boundaries.items()}
    settings = resolve(first_point).settings
    has_range = not all(isinstance(axis, list) for axis in axes.values())
    n_trials = settings.tune_trials or (DEFAULT_TRIALS if has_range else None)
    if n_trials is None:
        points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    else:
        points = [first_point | {key: value} for key, values in boundaries.items() for value in values]
    distinct = {tuple(candidate.swept.items()): candidate for candidate in map(resolve, points)}
    if len(distinct) < 2:
        raise MdjlError(
            "tune needs a grid of at least 2 model, fusion or preprocess candidates, got 1. For example: "
            "mdjl train -m fusion.K=5,10,20 tune=true."
        )
    settings._search_space = SearchSpace(list(distinct.values()), dict(axes), n_trials, resolve)
    return settings


def require_untuned(settings: Any) -> None:
    """Raise if `settings`, which have no search space, set `tune_trials`."""
    if getattr(settings, "tune_trials", None):
        raise MdjlError(
            f"tune_trials={settings.tune_trials} has no effect without tuning. Add tune=true and a range, "
            "such as 'model.dropout=interval(0,0.5)'."
        )


def _format_axis(axis: Any) -> str:
    if isinstance(axis, list):
        values = (value if isinstance(value, str) else format_override(value) for value in axis)
        return f"choice({','.join(values)})"
    text = f"interval({axis.low},{axis.high})"
    if isinstance(axis.low, int):
        text = f"int({text})" if axis.step == 1 else f"range({axis.low},{axis.high + 1},{axis.step})"
    elif axis.step:
        text = f"range({axis.low},{axis.high + axis.step / 2:g},{axis.step})"
    return f"tag(log,{text})" if axis.log else text
