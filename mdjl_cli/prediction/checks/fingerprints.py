"""Detect training patients among new patients by hashes of their values, without any ID.

A group of features is quantized and hashed together. It has enough entropy to prevent collisions between
patients and brute-force recovery of the values. There are several groups, so that a missing value, an absent
feature or a file saved at lower precision rarely invalidates all of them.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import compress, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.features import match_features, match_views
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.prediction.bundle import Fingerprints
from mdjl_cli.prediction.checks.discrete_profiles import find_distinctive_rows, hash_profiles, is_discrete
from mdjl_cli.prediction.checks.linkage import Links, compute_linkage, estimate_linked_count, list_id_links

N_GROUPS, MIN_GROUPS_PER_VIEW = 24, 8
BITS_PER_GROUP = 56
MIN_BITS = 2.5  # of entropy that a feature must add
MAX_TIED_FRACTION = 0.15  # of patients with the same quantized value of a feature
STEPS_PER_IQR = 20
MAX_CANDIDATES = 400
MAX_PATIENTS_PER_HASH = 2  # a more frequent hash identifies no patient, e.g. a row of zeros
MAX_MISSING_FRACTION = 0.2  # of a feature's training values


class FingerprintMatches(NamedTuple):
    """Two (n,) masks of new patients.

    Attributes:
        in_training: the patients whose hash matches a training patient's.
        checked: the patients with no missing value in at least one group of continuous features.
    """

    in_training: np.ndarray
    checked: np.ndarray


def compute_fingerprints(
    cohorts: Sequence[Patients],
    model_features: Mapping[str, np.ndarray],
    outcomes: Sequence[Outcomes | None] = (),
) -> Fingerprints:
    """Hash the patients that a model was trained on.

    Args:
        cohorts: the training cohort and any source cohorts of `borrow`, before preprocessing.
        model_features: per view, the model's features. They are preferred, since new patients must have them.
        outcomes: those of `cohorts`, if any.
    """
    groups, hashes = [], Counter[int]()
    profiles: list[dict[str, Any]] = []
    linked: list[tuple[Links, Outcomes]] = []
    for patients, cohort_outcomes in zip_longest(cohorts, outcomes):
        matched_views = match_views(list(model_features), list(patients.views))
        renamed = replace(
            patients,
            views={view: patients.views[matched_view] for view, matched_view in matched_views.items()},
            features={view: patients.features[matched_view] for view, matched_view in matched_views.items()},
        )
        per_view = max(N_GROUPS // (len(matched_views) or 1), MIN_GROUPS_PER_VIEW)
        cohort_groups = [
            group
            for view in matched_views
            for group in islice(_build_groups(renamed, view, model_features[view]), per_view)
        ]
        hashes.update(digest for _, digest in _compute_hashes(renamed, cohort_groups, None))
        groups += cohort_groups
        links: list[Sequence[object]] = [list_id_links(patients)]
        for view, values in renamed.views.items():
            if is_discrete(values):
                profiles.append({"view": view, "features": renamed.features[view]})
                digests = hash_profiles(renamed, profiles[-1], None)
                hashes.update(filter(None, compress(digests, find_distinctive_rows(values, BITS_PER_GROUP))))
                links.append(digests)
        if cohort_outcomes is not None:
            linked.append((links, cohort_outcomes))
    distinctive = [digest for digest, count in hashes.items() if count <= MAX_PATIENTS_PER_HASH]
    return Fingerprints(
        groups, np.array(sorted(distinctive), dtype=np.uint64), profiles, compute_linkage(linked)
    )


def match_fingerprints(
    fingerprints: Fingerprints, patients: Patients, feature_map: FeatureMap | None
) -> FingerprintMatches:
    """Find the training patients among `patients`, whose values are not preprocessed."""
    in_training, checked = np.zeros((2, len(patients)), dtype=bool)
    training_hashes = set(fingerprints.hashes.tolist())
    for row, digest in _compute_hashes(patients, fingerprints.groups, feature_map):
        checked[row] = True
        in_training[row] |= digest in training_hashes
    for profile in fingerprints.profiles:
        in_training |= [digest in training_hashes for digest in hash_profiles(patients, profile, feature_map)]
    return FingerprintMatches(in_training, checked)


def count_linked_patients(
    fingerprints: Fingerprints, patients: Patients, outcomes: Outcomes, feature_map: FeatureMap | None
) -> int:
    """Estimate how many of `patients` have a training patient's outcome, and ID or discrete profile."""
    profile_links = [hash_profiles(patients, profile, feature_map) for profile in fingerprints.profiles]
    return estimate_linked_count(fingerprints.linkage, [list_id_links(patients), *profile_links], outcomes)


class _Candidate(NamedTuple):
    """A continuous feature.

    Attributes:
        bits: the collision entropy of its quantized value.
        ranks: (n,) the patients' ranks, centred and scaled to unit length.
    """

    name: str
    step: float
    bits: float
    ranks: np.ndarray


def _build_groups(patients: Patients, view: str, model_features: np.ndarray) -> Iterator[dict[str, Any]]:
    members: list[_Candidate] = []
    bits = 0.0
    for candidate in _find_candidates(patients, view, model_features):
        # Subtract the mutual information with the most correlated member, such as an adjacent gene.
        correlation = max((abs(candidate.ranks @ member.ranks) for member in members), default=0)
        new_bits = candidate.bits + np.log2(max(1 - correlation**2, 1e-9)) / 2
        if new_bits < MIN_BITS:
            continue
        members.append(candidate)
        bits += new_bits
        if bits >= BITS_PER_GROUP:
            names, steps = [member.name for member in members], [member.step for member in members]
            yield {"view": view, "features": np.array(names), "steps": np.array(steps)}
            members, bits = [], 0.0


def _find_candidates(patients: Patients, view: str, model_features: np.ndarray) -> Iterator[_Candidate]:
    names = patients.features[view]
    is_model_feature = np.isin(names, model_features)
    # Sample the entire view, since adjacent features, such as genes of one chromosome arm, can be equal.
    shuffled = np.random.default_rng(0).permutation(len(names))
    columns = shuffled[np.argsort(~is_model_feature[shuffled], kind="stable")][:MAX_CANDIDATES]
    values = pd.DataFrame(patients.views[view][:, columns], dtype=float)
    missing_fractions = values.isna().mean().to_numpy()
    iqrs = np.diff(values.quantile([0.25, 0.75]), axis=0)[0]
    ranks = values.rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    for index in np.lexsort([missing_fractions, ~is_model_feature[columns]]):
        if missing_fractions[index] > MAX_MISSING_FRACTION or not iqrs[index]:
            continue
        # The irrational factor keeps the bin edges away from the rounded values in files.
        step = float(f"{iqrs[index] / STEPS_PER_IQR:.1g}") * np.pi / 3
        counts = np.unique(np.rint(values[index].dropna() / step), return_counts=True)[1]
        if counts.max() > max(MAX_TIED_FRACTION * counts.sum(), 3):  # ties recur across features
            continue
        collision_probability = (counts @ (counts - 1) + 2) / (counts.sum() * (counts.sum() - 1) + 2)
        bits = -np.log2(max(collision_probability, 0.5 / STEPS_PER_IQR))
        feature_ranks = centred[:, index]
        yield _Candidate(
            str(names[columns[index]]), step, bits, feature_ranks / np.linalg.norm(feature_ranks)
        )


def _compute_hashes(
    patients: Patients, groups: Sequence[Mapping[str, Any]], feature_map: FeatureMap | None
) -> Iterator[tuple[int, int]]:
    """Yield, for each of `groups`, the row index and hash of each patient with no missing value in it."""
    for view, available in patients.features.items():
        view_groups = [group for group in groups if group["view"] == view]
        if not view_groups:
            continue
        names = np.unique(np.concatenate([group["features"] for group in view_groups]))
        matched = match_features(names, available, feature_map).take(patients.views[view])
        for group in view_groups:
            values = matched[:, np.searchsorted(names, group["features"])]
            rounded = (np.rint(values / group["steps"]) + 0.0).astype("<f8")  # adding 0 turns -0 into 0
            salt = group["steps"].astype("<f8").tobytes()
            for row in np.flatnonzero(np.isfinite(values).all(axis=1)):
                yield (
                    int(row),
                    int.from_bytes(blake2b(salt + rounded[row].tobytes(), digest_size=8).digest()),
                )
