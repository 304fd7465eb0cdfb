"""Migrate the learned state of format 1's linear and kernel models."""

from typing import Any

import numpy as np


def migrate_linear_or_kernel_state(
    estimator: str, parameters: dict[str, Any], arrays: dict[str, np.ndarray], views: list[str]
) -> dict[str, Any]:
    """Build the state that `Model.with_state` takes, for the Cox models, `mkl_cox` and `svm`.

    Args:
        estimator: the model's registry name.
        parameters: its parameters.
        arrays: the bundle's arrays under `model/`, without that prefix.
        views: the names of the model's views in order; format 1 numbered them.
    """

    def index_by_view(prefix: str) -> dict[str, np.ndarray]:
        return {view: arrays[f"{prefix}.{index}"] for index, view in enumerate(views)}

    if estimator == "svm":
        gaussian = bool(parameters.get("sigma"))
        return {
            "horizon": arrays["horizon"].item(),
            "selected": index_by_view("reduce"),
            "n_used": arrays["count"].item(),
            "patients": arrays["patients.x"] if gaussian else None,
            "coef": arrays["alpha" if gaussian else "beta"],
            "intercept": arrays["bias"].item(),
        }
    if estimator == "mkl_cox":
        return {
            "selected": index_by_view("reduce"),
            "patients": index_by_view("patients"),
            "kernel_weights": dict(zip(views, np.split(arrays["weights"], len(views)), strict=True)),
            "dual_coef": arrays["alpha"],
            "covariate_coef": arrays["clinical"],
        }
    state: dict[str, Any] = {
        "coef": {view: column[:, 0] for view, column in index_by_view("reduce").items()},
        "covariate_coef": arrays["clinical"],
    }
    if estimator != "clinical_cox":
        state["penalty"] = arrays["penalty"].item()
    return state
