"""Find the patients shared by two cohorts, by their IDs, omics profiles and outcomes."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mdjl_cli.formatting import truncate_list
from mdjl_cli.io.identifiers.registry import normalize_id
from mdjl_cli.matching.equal_values import (
    Keys,
    encode_outcomes,
    encode_profiles,
    find_improbable_pairs,
    find_linked_pairs,
)
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.features import align_views
from mdjl_cli.matching.profiles import Pairs, find_duplicate_profiles
from mdjl_cli.patients import Outcomes, Patients

# TCGA, TARGET and CPTAC patients; samples of GEO, of BioSample and of the sequence read archives.
GLOBAL_ID = re.compile(
    r"(?<![A-Z\d])(TCGA-[A-Z\d]{2}-[A-Z\d]{4}|TARGET-\d\d-[A-Z\d]{6}|C3[LN]-\d{5}"
    r"|GSM\d+|SAM(?:N|EA|D)\d{6,}|[SED]R[RSX]\d{6,})(?![A-Z\d])"
)
MAX_LISTED_PATIENTS = 3
MIN_LINKED_FRACTION = 0.5  # of the equal IDs; above it, the cohorts use one ID scheme


@dataclass(frozen=True)
class Overlap:
    """The patients who are in both of two cohorts.

    Attributes:
        pairs: one row per match: the `first` cohort's ID, the `second` cohort's ID, and the `evidence`, which
            is "ID", "profile", "ID and outcome", "ID and profile" or "profile and outcome".
        in_first: a mask of the first cohort's patients who are also in the second.
        in_second: the corresponding mask of the second cohort.
        profiles_compared: false if the cohorts share too few continuous features to detect a duplicate whose
            values were rescaled or measured again.
        checks: the evidence that was searched for, such as "global IDs".
    """

    pairs: pd.DataFrame
    in_first: np.ndarray
    in_second: np.ndarray
    profiles_compared: bool
    checks: tuple[str, ...] = ()

    @property
    def limitation(self) -> str:
        """A sentence on the duplicates that could not be detected; empty if the profiles were compared."""
        if self.profiles_compared:
            return ""
        extent = f"checked only by {', '.join(self.checks)}" if self.checks else "not checked"
        return (
            f"Overlap between the cohorts was {extent}: they share too few continuous features to recognise "
            "a renamed patient whose values differ, or whose values are common."
        )

    def format_examples(self) -> str:
        """List the first few shared patients of the second cohort, each with its evidence."""
        examples = [
            f"{second} by {evidence}"
            if evidence.startswith("ID")
            else f"{second} by the {evidence} of {first}"
            for first, second, evidence in self.pairs.drop_duplicates("second").itertuples(index=False)
        ]
        return truncate_list(examples, MAX_LISTED_PATIENTS)


def extract_global_id(name: str) -> str | None:
    """Extract the globally unique patient or sample ID from `name`; None for a local ID such as P1."""
    match = GLOBAL_ID.search(normalize_id(name))
    return match[1] if match else None


def find_shared_patients(
    first: Patients,
    second: Patients,
    feature_map: FeatureMap | None = None,
    outcomes: tuple[Outcomes | None, Outcomes | None] = (None, None),
) -> Overlap:
    """Find the patients who are in both cohorts, even if renamed or rescaled.

    Args:
        first: before preprocessing.
        second: before preprocessing; its views and features are aligned to those of `first` here.
        feature_map: see `match_features`.
        outcomes: those of `first` and `second`, in which a time may be NaN. Without them, equal local IDs
            and common discrete profiles are much weaker evidence.
    """
    if first.cohorts is not None:
        return _find_in_pooled_cohort(first, second, feature_map, outcomes)
    aligned, matches = align_views(second, first.features, feature_map)
    views = [
        (first.views[name], aligned.views[name], np.where(match.found, first.features[name], ""))
        for name, match in matches.items()
    ]
    by_profile, profiles_compared = find_duplicate_profiles(views)
    first_ids, second_ids = collect_global_ids(first), collect_global_ids(second)
    by_id = first_ids.merge(second_ids, on="id")
    checks = ["global IDs"] if len(first_ids) and len(second_ids) else []

    id_keys = Keys.from_values(list(map(normalize_id, first.ids)), list(map(normalize_id, second.ids)))
    linked: dict[str, Pairs] = {"profile and outcome": set(), "ID and profile": set()}
    profile_keys = [_encode_covariates(first, second)]
    for first_values, second_values, _ in views:
        measured = ~np.isnan(first_values).all(axis=0) & ~np.isnan(second_values).all(axis=0)
        if not measured.any():
            continue
        if not measured.all():
            first_values, second_values = first_values[:, measured], second_values[:, measured]
        profile_keys.append(keys := encode_profiles(first_values, second_values))
        by_profile |= find_improbable_pairs(first_values, second_values, keys)
        linked["ID and profile"] |= _link_ids(id_keys, keys)
    if len(profile_keys) > 1:
        checks.append("equal profiles")
    if outcomes[0] is not None and outcomes[1] is not None:
        outcome_keys = encode_outcomes(outcomes[0], outcomes[1])
        linked["ID and outcome"] = _link_ids(id_keys, outcome_keys)
        for keys in profile_keys:
            linked["profile and outcome"] |= find_linked_pairs(keys, outcome_keys)
        checks.append("equal IDs with equal outcomes")

    linked |= {"profile": by_profile, "ID": set(zip(by_id["row_x"], by_id["row_y"], strict=True))}
    evidence = {pair: method for method, found in linked.items() for pair in found}
    pairs = pd.DataFrame(
        [(first.ids[i], second.ids[j], method) for (i, j), method in sorted(evidence.items())],
        columns=["first", "second", "evidence"],
    )
    in_first = pd.Index(first.ids).isin(pairs["first"])
    in_second = pd.Index(second.ids).isin(pairs["second"])
    return Overlap(pairs, in_first, in_second, profiles_compared, tuple(checks))


def _find_in_pooled_cohort(
    pooled: Patients,
    second: Patients,
    feature_map: FeatureMap | None,
    outcomes: tuple[Outcomes | None, Outcomes | None],
) -> Overlap:
    """Compare `second` with each cohort of `pooled` separately, on that cohort's scale and original IDs."""
    assert pooled.cohorts is not None
    in_first, overlaps = np.zeros(len(pooled), dtype=bool), []
    for name in np.unique(pooled.cohorts):
        rows = pooled.cohorts == name
        ids = np.array([patient.removeprefix(f"{name}/") for patient in pooled.ids[rows]])
        member = replace(pooled.take(rows), ids=ids, cohorts=None)
        member_outcomes = None if outcomes[0] is None else outcomes[0].take(rows)
        overlaps.append(find_shared_patients(member, second, feature_map, (member_outcomes, outcomes[1])))
        in_first[rows] = overlaps[-1].in_first
    return replace(
        min(overlaps, key=lambda overlap: overlap.profiles_compared),
        pairs=pd.concat([overlap.pairs for overlap in overlaps], ignore_index=True),
        in_first=in_first,
        in_second=np.logical_or.reduce([overlap.in_second for overlap in overlaps]),
    )


def _link_ids(ids: Keys, evidence: Keys) -> Pairs:
    """Find the equal IDs that `evidence` confirms. If it confirms most, return all: outcomes get updated."""
    confirmed, equal_ids = find_linked_pairs(ids, evidence), ids.find_pairs()
    is_distinctive = evidence.count_matches() == 1
    tested = {(i, j) for i, j in equal_ids if is_distinctive[j]}
    # Common values, such as censoring at the end of a study, agree under any ID scheme.
    is_one_scheme = len(confirmed & tested) > MIN_LINKED_FRACTION * len(tested | (equal_ids - confirmed))
    return equal_ids if is_one_scheme else confirmed


def _encode_covariates(first: Patients, second: Patients) -> Keys:
    """Encode the covariates that both cohorts have, which are the only profile of a cohort without views."""
    columns = first.clinical.columns.intersection(second.clinical.columns)

    def format_rows(patients: Patients) -> list[object]:
        rows = patients.clinical[columns].to_numpy(object).tolist()
        return [repr(row) if row else None for row in rows]

    return Keys.from_values(format_rows(first), format_rows(second))


def collect_global_ids(patients: Patients) -> pd.DataFrame:
    """Collect each `row`'s global `id`s from its patient ID and from clinical columns such as accessions."""
    text_columns = (column for _, column in patients.metadata.select_dtypes(exclude="number").items())
    # A duplicated value, such as the accession of a common reference sample, identifies no patient.
    columns = [patients.ids, *(column.mask(column.duplicated(keep=False)) for column in text_columns)]
    id_rows = [
        (row, extract_global_id(cell))
        for cells in columns
        for row, cell in enumerate(cells)
        if isinstance(cell, str)
    ]
    return pd.DataFrame(id_rows, columns=["row", "id"], dtype=object).dropna()
