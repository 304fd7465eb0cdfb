"""Migrate the network state of a format-1 bundle.

Format 1 stored weights under `net.` and PyTorch's attribute path, and referred to views by index.
"""

from itertools import combinations
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
NORMALISATION = {"scale": "weight", "shift": "bias", "mean": "running_mean", "variance": "running_var"}


def migrate_network_state(
    estimator: str, parameters: dict[str, Any], arrays: Arrays, views: list[str]
) -> dict[str, Any]:
    """Build the state that a network's `with_state` takes.

    Args:
        estimator: the registry name.
        parameters: the model's settings, as stored.
        arrays: those stored under `model/`, without that prefix.
        views: the model's views, in the order of training.
    """
    net = select_by_prefix("net.", arrays)
    reductions = _index_by_view(select_by_prefix("reduce.", arrays), views)
    state: dict[str, Any] = {
        "view_names": list(views),
        "selected": {view: columns for view, columns in reductions.items() if columns.ndim == 1},
        "axes": {view: axes for view, axes in reductions.items() if axes.ndim == 2},
        "weights": {"clinical": net["clinical"], **_migrate_weights(estimator, parameters, net, views)},
    }
    if estimator == "dbn":
        state["horizon"] = float(arrays["horizon"].item())
    if estimator == "mdjl":
        parts = select_by_prefix("patients.part.", arrays)
        in_order = [parts[str(index)] for index in range(len(parts))]
        state["patient_representation"] = np.hstack(in_order) if parts else None
        state["patient_views"] = _index_by_view(select_by_prefix("patients.view.", arrays), views)
    return state


def _migrate_weights(
    estimator: str, parameters: dict[str, Any], net: Arrays, views: list[str]
) -> dict[str, Any]:
    def collect_view_layers(path: str) -> dict[str, list[Arrays]]:
        return {view: _collect_layers(f"{path}.{index}", net) for index, view in enumerate(views)}

    match estimator:
        case "deepsurv":
            return {"layers": _collect_layers("layers", net)}
        case "vaecox":
            parts = ("encoder", "mean", "log_variance", "decoder", "head")
            return {part: _collect_layers(part, net) for part in parts}
        case "dlmr":
            return {"encoders": collect_view_layers("encoders"), "head": _collect_layers("head", net)}
        case "crossae":
            coders = {
                "encoders": collect_view_layers("encoders"),
                "decoders": collect_view_layers("decoders"),
            }
            return coders | {"head": _collect_layers("head", net)}
        case "mdnnmd":
            return {
                "towers": collect_view_layers("towers"),
                "score_mean": net["centre"],
                "score_sd": net["scale"],
            }
        case "dbn":
            return {"towers": collect_view_layers("towers"), "head": _collect_layers("classes", net)}
    weights: dict[str, Any] = {
        "head": _collect_layers("head.layers", net) + _collect_layers("head.beta", net)
    }
    if parameters["representation"] != "concatenated":
        weights["encoders"] = collect_view_layers("represent.encoders")
    if parameters["representation"] == "pairwise":
        weights["pairs"] = {view: {} for view in views[:-1]}
        for index, (first, second) in enumerate(combinations(views, 2)):
            product = _collect_layers(f"represent.products.{index}", net, ("left", "right", "project"))
            weights["pairs"][first][second] = product + _collect_layers(f"represent.norms.{index}", net)
    return weights


def _collect_layers(path: str, net: Arrays, names: tuple[str, ...] = ()) -> list[Arrays]:
    """Collect the layers at or below `path`, ordered by the numbers in their paths, or else by `names`."""

    def get_sort_key(layer_path: str) -> list[int]:
        steps = layer_path.split(".")
        return [
            names.index(step) if step in names else int(step)
            for step in steps
            if step in names or step.isdigit()
        ]

    paths = {key.rpartition(".")[0] for key in net if key.startswith(f"{path}.")}
    layers = [select_by_prefix(f"{layer_path}.", net) for layer_path in sorted(paths, key=get_sort_key)]
    return [
        {new: layer[old] for new, old in NORMALISATION.items()} if "running_mean" in layer else layer
        for layer in layers
    ]


def _index_by_view(by_index: Arrays, views: list[str]) -> Arrays:
    return {view: by_index[str(i)] for i, view in enumerate(views) if str(i) in by_index}


def select_by_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Select the arrays whose keys start with `prefix`, and remove the prefix from the keys."""
    return {key.removeprefix(prefix): values for key, values in arrays.items() if key.startswith(prefix)}
