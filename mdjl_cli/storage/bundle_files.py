"""Serialise bundles as JSON and safetensors, so that loading one executes no stored code."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from mdjl_cli.errors import MdjlError
from mdjl_cli.files import write_atomically
from mdjl_cli.models.base import Model
from mdjl_cli.models.factory import build_model, describe_model, get_model_name
from mdjl_cli.models.registry import get_registry_name
from mdjl_cli.patients import Endpoint
from mdjl_cli.pipeline.fitted import Pipeline
from mdjl_cli.prediction.bundle import (
    Associations,
    Bundle,
    Explanation,
    Fingerprints,
    OutOfFoldScore,
    Ranges,
    TrainingSummary,
)
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.stats.risk_calibration import Calibration
from mdjl_cli.storage.checked_json import hash_json, read_json, translate_corruption_errors, write_json
from mdjl_cli.storage.format_1.bundle import fill_covariate_ranges
from mdjl_cli.storage.format_1.bundle import migrate_bundle as migrate_format_1
from mdjl_cli.storage.format_2.bundle import migrate_bundle as migrate_format_2
from mdjl_cli.storage.serialization import join_arrays, split_arrays

BUNDLE_FORMAT = 3
DESCRIPTION_FILE, ARRAYS_FILE = "bundle.json", "arrays.safetensors"
ARRAYS_CHECKSUM = "arrays_sha256"

Tree = dict[str, Any]


def require_storable(model: Model) -> None:
    """Raise `MdjlError` if the class of `model` is not in the registry; loading it would import its code."""
    if get_registry_name(model) is None:
        raise MdjlError(
            f"{get_model_name(model)} is not a built-in model, so it cannot be saved as a bundle: "
            "a bundle never loads custom code. In Python, mdjl.fit(...).predict(...) needs no saving."
        )


def write_bundle(bundle: Bundle, directory: Path) -> None:
    """Write the bundle's two files into `directory`, which the caller has locked."""
    content, array_bytes = _serialise_bundle(bundle)
    with write_atomically(directory / ARRAYS_FILE) as temporary_path:
        temporary_path.write_bytes(array_bytes)
    write_json(directory / DESCRIPTION_FILE, BUNDLE_FORMAT, content)


def hash_bundle(bundle: Bundle) -> str:
    """Compute the SHA-256 of everything that `write_bundle` would store."""
    return hash_json(_serialise_bundle(bundle)[0])


def read_bundle(directory: Path) -> Bundle:
    """Load a bundle of any released format.

    Raises:
        MdjlError: `directory` is not a bundle, has a newer format, or is corrupt.
    """
    for name in (DESCRIPTION_FILE, ARRAYS_FILE):
        if not (directory / name).is_file():
            raise MdjlError(
                f"{directory} is not a bundle: it has no {name}. Pass the output_dir of mdjl fit."
            )
    with translate_corruption_errors(directory, "Copy it again, or repeat mdjl fit.", SafetensorError):
        try:
            version, content = read_json(directory / DESCRIPTION_FILE, BUNDLE_FORMAT)
            array_bytes = (directory / ARRAYS_FILE).read_bytes()
        except OSError as error:
            raise MdjlError(
                f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
            ) from error
        if hashlib.sha256(array_bytes).hexdigest() != content[ARRAYS_CHECKSUM]:
            raise ValueError(f"{ARRAYS_FILE} does not match its checksum")
        arrays = load(array_bytes)
        if version == BUNDLE_FORMAT:
            return _decode_bundle(join_arrays(content, arrays))
        tree = migrate_format_1(content, arrays, directory) if version == 1 else join_arrays(content, arrays)
        return _decode_bundle(migrate_format_2(tree))


def _serialise_bundle(bundle: Bundle) -> tuple[Tree, bytes]:
    """Return the content of the JSON file and the bytes of the safetensors file."""
    require_storable(bundle.pipeline.model)
    content, arrays = split_arrays(_encode_bundle(bundle))
    array_bytes = save(arrays)
    return {ARRAYS_CHECKSUM: hashlib.sha256(array_bytes).hexdigest(), **content}, array_bytes


def _encode_bundle(bundle: Bundle) -> Tree:
    training, explanation = bundle.training, bundle.explanation
    assert explanation is not None  # only a custom estimator has none
    features = _omit_derivable_features(explanation.features, bundle.pipeline.preprocessor)
    return {
        "name": bundle.name,
        "training": vars(training) | {"endpoint": _get_fields(training.endpoint)},
        "out_of_fold": _get_fields(bundle.out_of_fold),
        "settings": bundle.settings,
        "pipeline": _encode_pipeline(bundle.pipeline),
        "clinical": bundle.clinical and _encode_pipeline(bundle.clinical),
        "ranges": vars(bundle.ranges),
        "fingerprints": vars(bundle.fingerprints),
        "explanation": vars(explanation)
        | {"features": features, "associations": _get_fields(explanation.associations)},
        "treatment": bundle.treatment,
        "has_time_grid": bundle.has_time_grid,
    }


def _get_fields(record: object | None) -> Tree | None:
    return None if record is None else vars(record)


def _omit_derivable_features(features: dict[str, np.ndarray], preprocessor: Preprocessor) -> Tree:
    """Replace by None the feature names that equal the preprocessor's, which would dominate the JSON."""
    derivable = preprocessor.features_out_
    return {
        view: None if np.array_equal(names, derivable.get(view, [])) else names
        for view, names in features.items()
    }


def _restore_derivable_features(features: Tree, preprocessor: Preprocessor) -> dict[str, np.ndarray]:
    derivable = preprocessor.features_out_
    return {view: derivable[view] if names is None else names for view, names in features.items()}


def _encode_pipeline(pipeline: Pipeline) -> Tree:
    return {
        "model": describe_model(pipeline.model),
        "features": _omit_derivable_features(pipeline.model.features_, pipeline.preprocessor),
        "covariate_names": pipeline.model.covariate_names_,
        "notes": pipeline.model.notes_,
        "cutoff": pipeline.cutoff,
        "tertile_cutoffs": pipeline.tertile_cutoffs,
        "calibration": _get_fields(pipeline.calibration),
        "state": pipeline.model.get_state(),
        "preprocessor": pipeline.preprocessor.get_state(),
    }


def _decode_bundle(tree: Tree) -> Bundle:
    pipeline = _decode_pipeline(tree["pipeline"])
    training = TrainingSummary(**tree["training"])
    endpoint = tree["training"]["endpoint"]
    return Bundle(
        name=tree["name"],
        settings=tree["settings"],
        training=replace(training, endpoint=endpoint and Endpoint(**endpoint)),
        pipeline=pipeline,
        clinical=tree["clinical"] and _decode_pipeline(tree["clinical"]),
        out_of_fold=tree["out_of_fold"] and OutOfFoldScore(**tree["out_of_fold"]),
        ranges=Ranges(**fill_covariate_ranges(tree["ranges"], pipeline.preprocessor.encoder.columns_)),
        fingerprints=Fingerprints(**tree["fingerprints"]),
        explanation=_decode_explanation(tree["explanation"], pipeline.preprocessor),
        treatment=tree["treatment"],
        has_time_grid=tree["has_time_grid"],
    )


def _decode_pipeline(tree: Tree) -> Pipeline:
    preprocessor = Preprocessor.from_state(tree["preprocessor"])
    features = _restore_derivable_features(tree["features"], preprocessor)
    model = build_model(tree["model"]).with_state(tree["state"], features, tree["covariate_names"])
    model.notes_ = tree["notes"]
    calibration = tree["calibration"] and Calibration(**tree["calibration"])
    return Pipeline(preprocessor, model, tree["cutoff"], calibration, tree["tertile_cutoffs"])


def _decode_explanation(tree: Tree, preprocessor: Preprocessor) -> Explanation:
    features = _restore_derivable_features(tree["features"], preprocessor)
    associations = tree["associations"] and Associations(**tree["associations"])
    return Explanation(features, tree["effects"], tree["importance"], associations)
