"""Migrate the preprocessor state of a format-1 bundle."""

from typing import Any

import numpy as np


def migrate_preprocessor_state(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Build the state that `Preprocessor.from_state` takes. As in format 1, counts are not normalised.

    Args:
        description: the content of the bundle's JSON file.
        arrays: all its arrays.
    """
    settings = description["settings"]["preprocess"]
    views = {}
    for index, (name, features) in enumerate(description["features"].items()):
        prefix = f"view{index}/"
        learned = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
        log = name in settings["log"]
        views[name] = {
            "name": name,
            "features": np.array(features),
            "log": log,
            "rank": name in settings["rank"],
            "max_features": settings["max_features"],
            "neighbours": settings["neighbours"],
            "counts": False,
            "min_reads": None,
            "z_scores": True,
            "scale": "log" if log else "as_given",
            "shares": None,
            "takes_panel": False,
            "kept": learned.get("kept", np.arange(len(features))),
            "ordered": learned.get("ordered"),
            "mean": learned["mean"],
            "sd": learned["sd"],
            "donors": learned.get("donors"),
            "filled_mean": learned.get("filled_mean"),
            "filled_sd": learned.get("filled_sd"),
        }
    return {"views": views, "covariates": description["covariates"], "metadata_columns": []}
