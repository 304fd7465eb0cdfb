"""Detect replicate samples of one patient that are listed under different patient IDs."""

import math
import re
from collections import defaultdict

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes, Patients

MAX_FEATURES = 500
MAX_TESTED_PATIENTS = 2000  # patients
BLOCK_SIZE = 512
# Maximum ratio of a replicate's squared distance to that of the nearest patient with another outcome.
MAX_DISTANCE_RATIO, MAX_CONCLUSIVE_RATIO = 0.6, 0.1
MIN_CONCLUSIVE_FEATURES = 50
MAX_P_VALUE = 1e-4
ID_TOKEN = re.compile(r"\d+|[^\W\d_]+")
STEM_SLICES = (slice(-1), slice(-2), slice(1, None), slice(2, None))  # P1_a, P1_rep2, a_P1, rep2_P1


def find_replicates(patients: Patients, outcomes: Outcomes) -> list[list[str]]:
    """Return the groups of IDs with identical `outcomes` and either a common stem or near-equal features."""
    group = np.unique(np.c_[outcomes.time, outcomes.event], axis=0, return_inverse=True)[1].ravel()
    if group.max() + 1 in (1, len(group)):
        return []
    pairs = _find_pairs_by_stem(patients.ids, group) + _find_pairs_by_profile(patients, outcomes.event, group)
    return _find_connected_components(pairs, patients.ids) if pairs else []


def _find_pairs_by_stem(ids: np.ndarray, group: np.ndarray) -> list[tuple[int, int]]:
    """Pair the IDs that differ only in an affix, if most such sets have one outcome `group` beyond chance."""
    tokens = [tuple(ID_TOKEN.findall(name.lower())) for name in ids]
    sizes = np.bincount(group)
    tie_probability = (sizes * (sizes - 1)).sum() / (len(ids) * (len(ids) - 1))
    pairs = []
    for stem_slice in STEM_SLICES:
        stems, members = {name[stem_slice] for name in tokens}, defaultdict(list)
        for row, name in enumerate(tokens):  # P1 belongs with P1_b
            members[name if name in stems else name[stem_slice]].append(row)
        shared = [rows for rows in members.values() if len(rows) > 1]
        tied = [rows for rows in shared if len(set(group[rows])) == 1]
        p_value = compute_poisson_tail_bound(len(tied), tie_probability * len(shared))
        if len(tied) >= len(shared) / 2 and p_value < MAX_P_VALUE:
            pairs += [(rows[0], row) for rows in tied for row in rows[1:]]
    return pairs


def _find_pairs_by_profile(patients: Patients, event: np.ndarray, group: np.ndarray) -> list[tuple[int, int]]:
    """Pair the patients of one outcome `group` whose features are nearly identical, if significant.

    The significance test uses only patients with an event, because many patients may be censored on one date.
    """
    sizes = np.bincount(group)
    is_tied = sizes[group] > 1
    tested_rows = np.flatnonzero(is_tied & event)
    tested_rows = tested_rows[:: 1 + len(tested_rows) // MAX_TESTED_PATIENTS]
    if not patients.views or not tested_rows.size:
        return []
    profiles = _compute_rank_profiles(patients)
    replicate_pairs, min_ratio = _find_replicate_pairs(profiles, group, tested_rows)
    pair_count = len({row for row, _ in replicate_pairs}) / 2
    expected_count = ((sizes[group[tested_rows]] - 1) / (len(group) - 1)).sum() / 2
    is_certain = min_ratio < MAX_CONCLUSIVE_RATIO and profiles.shape[1] >= MIN_CONCLUSIVE_FEATURES
    if not is_certain and compute_poisson_tail_bound(pair_count, expected_count) > MAX_P_VALUE:
        return []
    return _find_replicate_pairs(profiles, group, np.flatnonzero(is_tied))[0]


def _compute_rank_profiles(patients: Patients) -> np.ndarray:
    """Return centred ranks of evenly spaced features, for distances robust to scale and outliers."""
    blocks = []
    for values in patients.views.values():
        step = math.ceil(values.shape[1] * len(patients.views) / MAX_FEATURES)
        ranks = pd.DataFrame(values[:, ::step]).rank(pct=True)
        blocks.append((ranks - ranks.mean()).fillna(0).to_numpy())
    return np.hstack(blocks)


def _find_replicate_pairs(
    profiles: np.ndarray, group: np.ndarray, rows: np.ndarray
) -> tuple[list[tuple[int, int]], float]:
    """Return the replicate pairs (row indices) that involve `rows`, and the minimum distance ratio."""
    norms = (profiles**2).sum(axis=1)
    pairs, min_ratio = [], np.inf
    for start in range(0, len(rows), BLOCK_SIZE):
        block = rows[start : start + BLOCK_SIZE]
        distances = norms[block, None] + norms - 2 * profiles[block] @ profiles.T
        distances = np.maximum(distances, 0) + 1e-9  # absorbs rounding error between equal profiles
        distances[np.arange(len(block)), block] = np.inf
        reference_distance = np.where(group[block, None] == group, np.inf, distances).min(axis=1)
        ratios = distances / reference_distance[:, None]
        pairs += [
            (int(block[row]), int(other_row)) for row, other_row in np.argwhere(ratios < MAX_DISTANCE_RATIO)
        ]
        min_ratio = min(min_ratio, ratios.min())
    return pairs, min_ratio


def compute_poisson_tail_bound(count: float, expected: float) -> float:
    """Return the Chernoff bound on P(X >= `count`) for a Poisson X with mean `expected`."""
    return math.exp(count - expected + count * math.log(expected / count)) if count > expected else 1.0


def _find_connected_components(pairs: list[tuple[int, int]], ids: np.ndarray) -> list[list[str]]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), tuple(zip(*pairs, strict=True))), shape=(len(ids), len(ids)))
    labels = connected_components(graph, directed=False)[1]
    return [ids[labels == label].tolist() for label in np.flatnonzero(np.bincount(labels) > 1)]
