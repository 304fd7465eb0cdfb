"""Detect, as a group, training patients who come back with the same outcome and the same ID or profile.

A full hash of an ID and an outcome would disclose the outcome to anyone who tries every time. The hashes
are therefore reduced modulo a small number, so that many wrong outcomes match too. One match then proves
nothing, but an excess of matches in a cohort does.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy.special import bdtrc

from mdjl_cli.io.identifiers.registry import normalize_id
from mdjl_cli.matching.equal_values import format_outcomes
from mdjl_cli.patients import Outcomes, Patients

MIN_FALSE_MATCHES = 16  # among as many guesses as the cohort has distinct outcomes
MIN_FALSE_POSITIVE_RATE, MAX_FALSE_POSITIVE_RATE = 1 / 32, 1 / 2
MAX_PATIENTS_PER_OUTCOME = 3  # a more frequent outcome would be anyone's first guess
PERMUTATION_COUNT = 10
LINKAGE_ALPHA = 0.0005

Links = Sequence[Sequence[object]]  # per kind of link, a value per patient; None where it is missing


def list_id_links(patients: Patients) -> list[object]:
    """List the normalised IDs, without the prefix that pooling adds."""
    cohorts = [""] * len(patients) if patients.cohorts is None else patients.cohorts
    pairs = zip(patients.ids, cohorts, strict=True)
    return [normalize_id(name.removeprefix(f"{cohort}/")) for name, cohort in pairs]


def compute_linkage(cohorts: Sequence[tuple[Links, Outcomes]]) -> dict[str, Any] | None:
    """Compute the `modulus` and the sorted `residues`; None if the outcomes have too few distinct values."""
    hashes, outcome_counts = set[int](), []
    for links, outcomes in cohorts:
        texts = format_outcomes(outcomes.time, outcomes.event)
        counts = Counter(texts)
        if len(counts) >= MIN_FALSE_MATCHES / MAX_FALSE_POSITIVE_RATE:
            outcome_counts.append(len(counts))
            infrequent = [text if counts[text] <= MAX_PATIENTS_PER_OUTCOME else None for text in texts]
            hashes.update(digest for link in links for digest in _hash_pairs(link, infrequent))
    if not hashes:
        return None
    modulus = int(len(hashes) / max(MIN_FALSE_MATCHES / min(outcome_counts), MIN_FALSE_POSITIVE_RATE))
    return {"modulus": modulus, "residues": np.unique([digest % modulus for digest in hashes])}


def estimate_linked_count(linkage: dict[str, Any] | None, links: Links, outcomes: Outcomes) -> int:
    """Estimate the number of training patients in a cohort; 0 unless the matches are significant."""
    if linkage is None:
        return 0
    modulus, residues = linkage["modulus"], set(linkage["residues"].tolist())
    texts, rng = format_outcomes(outcomes.time, outcomes.event), np.random.default_rng(0)
    permutations = [[texts[row] for row in rng.permutation(len(texts))] for _ in range(PERMUTATION_COUNT)]

    def match_pairs(link: Sequence[object], outcome_texts: Sequence[str | None]) -> list[bool]:
        return [digest % modulus in residues for digest in set(_hash_pairs(link, outcome_texts))]

    estimate = 0.0
    for link in links:
        matches = match_pairs(link, texts)
        # Unrelated patients can share a common profile and a time, so chance is also measured by permutation.
        permuted = [match for other in permutations for match in match_pairs(link, other)]
        chance = max(len(residues) / modulus, sum(permuted) / max(len(permuted), 1))
        if any(matches) and bdtrc(sum(matches) - 1, len(matches), chance) < LINKAGE_ALPHA:
            estimate = max(estimate, (sum(matches) - chance * len(matches)) / (1 - chance))
    return round(estimate)


def _hash_pairs(link: Sequence[object], outcome_texts: Sequence[str | None]) -> Iterator[int]:
    for value, text in zip(link, outcome_texts, strict=True):
        if value is not None and text is not None:
            yield int.from_bytes(blake2b(f"{value} {text}".encode(), digest_size=8).digest())
