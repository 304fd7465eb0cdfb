"""Expand a directory or a long table of published weights into one `Score` per signature."""

from collections.abc import Mapping
from typing import Any

from mdjl_cli.models.factory import build_model, describe_model
from mdjl_cli.models.feature_tables.library import list_signatures
from mdjl_cli.models.linear.score import Score


def expand_signatures(model_settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the `model` settings of each signature in `model.weights`, by name.

    Each has `allow_missing` set, so that every signature is scored on the features that the cohort has.
    The result is empty unless `model_settings` describe a `Score` with several signatures.
    """
    model = build_model(model_settings)
    if not isinstance(model, Score) or model.weights is None or model.signature:
        return {}
    shared_settings = describe_model(model) | {"allow_missing": True}
    return {
        name: shared_settings | {"name": name, "weights": source, "signature": key}
        for name, (source, key) in list_signatures(model.weights).items()
    }
