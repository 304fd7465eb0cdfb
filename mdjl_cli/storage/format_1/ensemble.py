"""Migrate the ensemble state of a format-1 bundle."""

from typing import Any

import numpy as np

TERMS = ("profile", "extremes", "level", "linear")  # in the order of their numbers in format 1


def migrate_ensemble_state(arrays: dict[str, np.ndarray], views: list[str]) -> dict[str, Any]:
    """Build the state that `Ensemble.with_state` takes.

    Args:
        arrays: the bundle's `model/` arrays, without that prefix. They refer to views by index.
        views: the names of the model's views, in that order.
    """
    view_indices = {view: index for index, view in enumerate(views)}
    return {
        "sorted_values": {view: arrays[f"ordered.{index}"] for view, index in view_indices.items()},
        "score_means": {view: arrays[f"mean.{index}"] for view, index in view_indices.items()},
        "coefficients": {
            view: {term: arrays[f"beta.{index}.{number}"] for number, term in enumerate(TERMS)}
            for view, index in view_indices.items()
        },
        "centres": {view: arrays[f"centre.{index}"].item() for view, index in view_indices.items()},
        "covariate_coefficients": arrays["clinical"],
        "sources": [],
    }
