"""A bundle in format 1: flat arrays, a model named by its class, and no checksum of the JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mdjl_cli.preprocessing.covariates import CovariateEncoder
from mdjl_cli.storage.format_1.ensemble import migrate_ensemble_state
from mdjl_cli.storage.format_1.models import migrate_linear_or_kernel_state
from mdjl_cli.storage.format_1.networks import migrate_network_state, select_by_prefix
from mdjl_cli.storage.format_1.preprocessing import migrate_preprocessor_state
from mdjl_cli.storage.format_1.run import migrate_settings

KEYS = ["arrays_sha256", "about", "settings", "cutoff", "centre", "slope", "covariates", "features"]
NETWORKS = ("mdjl", "dbn", "crossae", "deepsurv", "dlmr", "mdnnmd", "vaecox")
MANIFEST_FILE = ".mdjl.json"
MAX_COVARIATE_SDS = 12

Arrays = dict[str, np.ndarray]


def migrate_bundle(content: dict[str, Any], arrays: Arrays, directory: Path) -> dict[str, Any]:
    """Convert a format-1 bundle to the tree of format 2. What format 1 did not record is None or empty.

    Args:
        content: the content of the JSON file, without its `format`.
        arrays: all arrays of the bundle.
        directory: the bundle's directory.

    Raises:
        ValueError: the JSON was edited.
    """
    _require_original_key_order(content, directory)
    parameters = migrate_settings(content["settings"])["model"]
    name = parameters.pop("name")
    preprocessor = migrate_preprocessor_state(content, arrays)
    _require_matching_sizes(preprocessor, arrays)
    views = list(content["features"])
    calibration = {key: float(content[key]) for key in ("centre", "slope")} | select_by_prefix(
        "baseline/", arrays
    )
    return {
        "name": name,
        "training": content["about"] | {"endpoint": None},
        "out_of_fold": None,
        "settings": {
            "preprocess": content["settings"]["preprocess"],
            "repeated_features": "numbered",  # format 1 named the second duplicate NAME#2
            "select": {},
            "seed": content["settings"]["seed"],
        },
        "pipeline": {
            "model": parameters,
            "features": dict.fromkeys(views),
            "covariate_names": CovariateEncoder(content["covariates"]).names,
            "notes": [],
            "cutoff": float(content["cutoff"]),
            "calibration": calibration,
            "state": _migrate_model_state(parameters, select_by_prefix("model/", arrays), views),
            "preprocessor": preprocessor,
        },
        "clinical": None,
        "ranges": {
            "profiles": select_by_prefix("scale/", arrays),
            "largest": {},
            "negative": {},
            "continuous": {},
            "covariates": {},
        },
        "fingerprints": {"groups": [], "hashes": np.zeros(0, np.uint64)},
        "explanation": {
            "features": dict.fromkeys(views),
            "effects": arrays["effects"],
            "importance": arrays["importance"],
            "associations": None,
        },
    }


def fill_covariate_ranges(ranges: dict[str, Any], columns: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Add the covariate limits that format 1 did not record, from the mean and SD in the encoder's `columns`.

    A format-1 bundle that was saved again has format 2 and no limits, so this applies to both formats.
    """
    limits = {}
    for name, column in columns.items():
        if sd := column.get("sd"):
            mean, margin = column["mean"], MAX_COVARIATE_SDS * sd
            limits[name] = [max(mean - margin, mean / 20) if mean > 4 * sd else mean - margin, mean + margin]
    return ranges | {"covariates": limits | ranges["covariates"]}


def _require_original_key_order(content: dict[str, Any], directory: Path) -> None:
    """Reject reordered JSON keys: the arrays refer to views, covariates and levels by index."""
    covariates = content["covariates"]
    levels = [list(column.get("levels", [])) for column in covariates.values()]
    in_order = list(content) == KEYS and all(names == sorted(names) for names in levels)
    if in_order and (manifest_path := directory / MANIFEST_FILE).is_file():
        configured = json.loads(manifest_path.read_text(encoding="utf-8"))["identity"]["covariates"]
        in_order = set(configured) != set(covariates) or list(dict.fromkeys(configured)) == list(covariates)
    if not in_order:
        raise ValueError("the keys of bundle.json are not those that were written, in their order")


def _require_matching_sizes(preprocessor: dict[str, Any], arrays: Arrays) -> None:
    views = preprocessor["views"].values()
    n_features = sum(len(view["features"][view["kept"]]) for view in views)
    n_covariates = len(CovariateEncoder(preprocessor["covariates"]).names)
    views_match = all(len(view["kept"]) == len(view["mean"]) for view in views)
    if not views_match or n_features + n_covariates != arrays["effects"].shape[1]:
        raise ValueError("the features and covariates of bundle.json do not match its arrays")


def _migrate_model_state(parameters: dict[str, Any], arrays: Arrays, views: list[str]) -> dict[str, Any]:
    estimator = parameters["estimator"]
    if estimator == "ensemble":
        return migrate_ensemble_state(arrays, views)
    migrate = migrate_network_state if estimator in NETWORKS else migrate_linear_or_kernel_state
    return migrate(estimator, parameters, arrays, views)
