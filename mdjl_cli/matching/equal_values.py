"""Detect duplicate patients from exactly equal values, which unrelated patients can also have by chance.

Two patients may share a local ID such as P1, a survival time, or a profile of a few mutations. Equality is
therefore evidence only if one profile is too improbable to recur, or if patients who are equal in one key
are equal in a second key more often than chance explains.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from mdjl_cli.matching.profiles import Pairs
from mdjl_cli.patients import DAYS_PER_UNIT, Outcomes

NO_KEY = -1
LINKAGE_ALPHA = 0.002
MAX_CHANCE = 0.5  # a patient who agrees by chance more often than this adds only noise to the test
MARGIN_BITS = 10  # above the log of the number of pairs
SAMPLED_COLUMNS = 48  # of each kind: those with a non-zero value, and the others
UNIT_TOLERANCE_DAYS = 2.0  # a time in months is often rounded to one decimal


@dataclass(frozen=True)
class Keys:
    """Integer codes of the patients of two cohorts, equal for equal values. `NO_KEY` equals nothing."""

    first: np.ndarray
    second: np.ndarray

    @classmethod
    def from_values(cls, first: list[object], second: list[object]) -> Self:
        """Encode hashable values, of which None is missing."""
        codes = pd.Series([*first, *second], dtype=object).factorize()[0]
        return cls(codes[: len(first)], codes[len(first) :])

    def count_matches(self) -> np.ndarray:
        """Count, per patient of the second cohort, the first cohort's patients with the same key."""
        counts = pd.Series(self.first[self.first != NO_KEY]).value_counts()
        return counts.reindex(self.second, fill_value=0).to_numpy()

    def find_pairs(self) -> Pairs:
        """Pair each patient with the other cohort's first patient of the same key, in both directions."""
        first_rows = {key: row for row, key in reversed(list(enumerate(self.first.tolist())))}
        second_rows = {key: row for row, key in reversed(list(enumerate(self.second.tolist())))}
        shared = (first_rows.keys() & second_rows.keys()) - {NO_KEY}
        pairs = {(first_rows[key], row) for row, key in enumerate(self.second.tolist()) if key in shared}
        return pairs | {
            (row, second_rows[key]) for row, key in enumerate(self.first.tolist()) if key in shared
        }

    def combine(self, other: Keys) -> Keys:
        """Return keys that are equal where both `self` and `other` are."""

        def zip_keys(left: np.ndarray, right: np.ndarray) -> list[object]:
            return [None if NO_KEY in pair else pair for pair in zip(left, right, strict=True)]

        return Keys.from_values(zip_keys(self.first, other.first), zip_keys(self.second, other.second))


def encode_profiles(first: np.ndarray, second: np.ndarray) -> Keys:
    """Encode the rows of two (patients, p) arrays of the same features. A row of NaN has no key."""

    def hash_rows(values: np.ndarray) -> list[object]:
        # Adding 0 turns -0 into 0, and NaN has several bit patterns.
        canonical = (np.where(np.isnan(row), np.inf, row + 0).astype(np.float32) for row in values)
        return [None if np.isinf(row).all() else blake2b(row.tobytes()).digest() for row in canonical]

    return Keys.from_values(hash_rows(first), hash_rows(second))


def encode_outcomes(first: Outcomes, second: Outcomes) -> Keys:
    """Encode the pairs of time and event. In another unit, a time equals the nearest one within tolerance."""
    time = second.time
    known_times = np.unique(first.time[~np.isnan(first.time)])
    if first.unit and second.unit and first.unit != second.unit and len(known_times):
        time = time * DAYS_PER_UNIT[second.unit] / DAYS_PER_UNIT[first.unit]
        midpoints = (known_times[1:] + known_times[:-1]) / 2
        nearest = known_times[np.searchsorted(midpoints, time)]
        is_close = np.abs(nearest - time) <= UNIT_TOLERANCE_DAYS / DAYS_PER_UNIT[first.unit]
        time = np.where(is_close, nearest, time)
    return Keys.from_values(
        [*format_outcomes(first.time, first.event)], [*format_outcomes(time, second.event)]
    )


def format_outcomes(time: np.ndarray, event: np.ndarray) -> list[str | None]:
    """Format each outcome as text that is equal for equal outcomes; None where `time` is missing."""
    return [
        None if np.isnan(value) else f"{value:.6g} {flag:d}"
        for value, flag in zip(time, event.tolist(), strict=True)
    ]


def find_linked_pairs(link: Keys, evidence: Keys) -> Pairs:
    """Find the pairs that are equal in both keys, provided that there are more than chance explains.

    Under the null hypothesis, a patient's `evidence` is independent of their partner's by `link`. The number
    of patients with an agreeing partner is compared with a Poisson distribution, which is conservative.
    """
    both = link.combine(evidence)
    agreeing, partner_counts, match_counts = (
        both.count_matches(),
        link.count_matches(),
        evidence.count_matches(),
    )
    if not agreeing.any():
        return set()
    first_count = len(link.first)
    unlinked_matches = match_counts - agreeing
    mean_rate = (unlinked_matches.sum() + 1) / (first_count * len(link.second) - partner_counts.sum() + 1)
    # A patient's own partner is counted only if others have the value too, since it would be the only match.
    own_rate: np.ndarray = match_counts * (unlinked_matches > 0) / first_count
    rate: np.ndarray = own_rate.clip(mean_rate).clip(max=1)
    chance = 1 - (1 - rate) ** partner_counts
    tested = (chance <= MAX_CHANCE) & (evidence.second != NO_KEY)
    observed = np.count_nonzero(agreeing[tested])
    is_significant = observed and pdtrc(observed - 1, chance[tested].sum()) < LINKAGE_ALPHA
    return both.find_pairs() if is_significant else set()


def find_improbable_pairs(first: np.ndarray, second: np.ndarray, keys: Keys) -> Pairs:
    """Find the pairs of equal rows whose values are too improbable to recur by chance."""
    min_bits = np.log2(len(first) * len(second)) + MARGIN_BITS
    pairs = set()
    for i, j in keys.find_pairs():
        columns = select_profile_columns(first[i])
        others = np.vstack([np.delete(first[:, columns], i, 0), np.delete(second[:, columns], j, 0)])
        if estimate_surprisal(first[i, columns], others) >= min_bits:
            pairs.add((i, j))
    return pairs


def select_profile_columns(profile: np.ndarray) -> np.ndarray:
    """Select evenly spaced observed columns of `profile`; none if it is constant, as a failed sample is."""
    observed = ~np.isnan(profile)
    if not observed.any() or np.ptp(profile[observed]) == 0:
        return np.zeros(0, dtype=int)
    groups = np.flatnonzero(observed & (profile != 0)), np.flatnonzero(profile == 0)
    return np.concatenate([group[:: 1 + len(group) // SAMPLED_COLUMNS] for group in groups])


def estimate_surprisal(profile: np.ndarray, others: np.ndarray) -> float:
    """Estimate the information of the (k,) `profile` in bits, given the (n, k) values of other patients.

    The values are taken from the rarest. Each counts by its highest frequency among the patients who share
    one earlier value, so that the genes of one copy number segment count once.
    """
    shares = (others == profile).astype(np.float32)
    shares = shares[:, np.argsort(shares.sum(axis=0), kind="stable")]
    counts = shares.sum(axis=0)
    conditional = np.triu(shares.T @ shares / counts.clip(1)[:, None], 1).max(axis=0, initial=0)
    probability = np.maximum((counts + 1) / (len(others) + 1), conditional)
    return float(-np.log2(probability).sum())
