"""Map the feature names in a user's weights or candidates to the cohort's feature names."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from mdjl_cli.matching.feature_map import load_feature_map
from mdjl_cli.models.base import Model
from mdjl_cli.models.feature_tables.names import match_features_ignoring_case

# Per view, the matching cohort features of each name that has no exact match.
Synonyms = dict[str, dict[str, list[str]]]


@runtime_checkable
class HasNamedFeatures(Protocol):
    """A model whose parameters reference features by name, and which has a `synonyms` parameter."""

    def get_named_features(self) -> list[str]:
        """Return the referenced feature names, as the user wrote them."""


def set_synonyms(
    model: Model, features: Mapping[str, np.ndarray], tables: Sequence[str] | None, data_dir: str | None
) -> dict[str, str]:
    """Match the features that `model` references to a cohort's, and set its `synonyms` parameter.

    Args:
        model: an unfitted model. It is not modified if it references no features.
        features: per view, the cohort's feature names.
        tables: the `feature_map` setting. If None, only names (in any case) and Ensembl IDs match.
        data_dir: the download directory.

    Returns:
        The SHA-256 of each mapping table used, by name.
    """
    requested_names = model.get_named_features() if isinstance(model, HasNamedFeatures) else []
    if not requested_names:
        return {}
    feature_map = load_feature_map(tables, data_dir)
    synonyms: Synonyms = {}
    for view, names in features.items():
        sources = match_features_ignoring_case(requested_names, names, feature_map).sources
        matches = {
            name: names[columns].tolist() for name, columns in zip(requested_names, sources, strict=True)
        }
        synonyms[view] = {name: matched for name, matched in matches.items() if matched not in ([], [name])}
    model.set_params(synonyms=synonyms)
    return feature_map.inputs


def match_names(
    view: str, names: np.ndarray, requested_names: Sequence[str], synonyms: Synonyms | None
) -> dict[str, list[str]]:
    """Map each of `requested_names` to its matches among the `names` of `view`, if it has any."""
    available, view_synonyms = set(names), (synonyms or {}).get(view, {})
    matches = {
        name: [feature for feature in view_synonyms.get(name, [name]) if feature in available]
        for name in requested_names
    }
    return {name: matched for name, matched in matches.items() if matched}
