"""Find the entries of a view that a tool or a spreadsheet added, and that are not measurements."""

import re
from collections.abc import Collection

import numpy as np

from mdjl_cli.formatting import format_count
from mdjl_cli.io.identifiers.registry import Registry
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.summaries import find_summary_vectors, is_summary_name

# The reserved names of STAR, HTSeq and featureCounts, and library sizes.
COUNTER = re.compile(
    r"X?__[a-z_]+|N[_.](unmapped|multimapping|noFeature|ambiguous)|Unassigned_[a-z_]+"
    r"|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique|lib(rary)?\W?_?size"
    r"|(total|sum)[\W_]?(counts?|reads)\W*",
    re.I,
)
# The ID prefixes of MaxQuant and FragPipe.
DECOY_PREFIXES = ("REV__", "CON__", "rev_sp|", "rev_tr|", "contam_")
# The columns that CIBERSORT and its wrappers write beside the cell fractions.
FIT_STATISTIC = re.compile(
    r"(?P<statistic>p[\W_]?val(ue)?|(pearson[\W_]?)?correlation|rmse|r[\W_]?squared|absolute[\W_]?score)"
    r"([\W_]+sig[\W_]score\W*)?([\W_]cibersortx?([\W_]abs)?)?",
    re.I,
)
INTENSITY = re.compile(r"(intensity|intensity.corrected|ibaq|top3)$", re.I)
FRACTION_TOLERANCE = 0.02
TOTAL_SEARCH_LIMIT = 3  # how many features at each end are tested for being totals
MIN_SIZE_FOR_TOTALS = 5


def find_bookkeeping_features(features: list[str], values: np.ndarray) -> dict[str, set[str]]:
    """Group by kind the `features` that are not measurements; `values` is (samples, features)."""
    totals = set(filter(COUNTER.fullmatch, features))
    statistics = _find_fit_statistics(features, values)
    is_candidate = np.array([name not in totals and name not in statistics for name in features])
    if any(map(is_summary_name, features)):
        names = np.array(features, object)[is_candidate].tolist()
        totals |= {names[index] for index in find_summary_vectors(names, values.T[is_candidate], ())}
        is_candidate = np.array([name not in totals and name not in statistics for name in features])
    totals |= {features[column] for column in _find_total_columns(values, is_candidate)}
    return {
        "totals or counters": totals,
        "decoys or contaminants": {name for name in features if name.startswith(DECOY_PREFIXES)},
        "deconvolution fit statistics": statistics,
    }


def find_summary_samples(
    samples: list[str], values: np.ndarray, registry: Registry, trusted: Collection[str]
) -> list[int]:
    """Find the `samples` that are no known patients, and whose rows of `values` are totals or averages."""
    named = (name for name in samples if is_summary_name(name) or COUNTER.fullmatch(name))
    protected = {*trusted, *filter(registry.is_resolvable, named)}
    counters = [row for row, name in enumerate(samples) if COUNTER.fullmatch(name) and name not in protected]
    return sorted([*counters, *find_summary_vectors(samples, values, protected)])


def replace_unquantified_zeros(
    view: str, source: Source, measure: str, values: np.ndarray, log: LoadLog
) -> np.ndarray:
    """Replace zeros with NaN if `measure` is a mass spectrometry intensity and missing codes are allowed."""
    if not INTENSITY.search(measure) or source.get_missing_codes(view) == []:
        return values
    is_zero = values == 0
    if is_zero.any():
        log.notices.append(
            f"{view}: {format_count(int(is_zero.sum()), 'zero')} in {measure!r} read as missing values, "
            "because 0 stands for a protein that was not quantified. To keep them, set "
            f"'dataset.missing_values={{{view}:[]}}'."
        )
    return np.where(is_zero, np.float32("nan"), values)


def _find_fit_statistics(features: list[str], values: np.ndarray) -> set[str]:
    """Find fit statistics: by name, if RMSE is among several or the other features sum to a whole."""
    matches = list(filter(None, map(FIT_STATISTIC.fullmatch, features)))
    names = {match.string for match in matches}
    if not names or len(names) == len(features):
        return set()
    if len(names) > 1 and any(match["statistic"].lower() == "rmse" for match in matches):
        return names
    sums = np.nansum(values[:, [name not in names for name in features]], axis=1)
    return names if any(np.allclose(sums, whole, FRACTION_TOLERANCE) for whole in (1, 100)) else set()


def _find_total_columns(values: np.ndarray, is_feature: np.ndarray) -> list[int]:
    """Find the outermost features that equal the sum or mean of all others in the first samples."""
    columns = np.flatnonzero(is_feature)
    if min(len(values), len(columns)) < MIN_SIZE_FOR_TOTALS:
        return []
    sample_values = np.nan_to_num(values[:20, columns]).astype(float)
    totals = []
    for candidate in {*range(TOTAL_SEARCH_LIMIT), *range(len(columns) - TOTAL_SEARCH_LIMIT, len(columns))}:
        candidate_values = sample_values[:, candidate]
        other_sums = sample_values.sum(axis=1) - candidate_values
        is_total = any(
            np.allclose(candidate_values, other_sums / count, 1e-3, 0) for count in (1, len(columns) - 1)
        )
        if (
            is_total
            and len(set(candidate_values)) >= MIN_SIZE_FOR_TOTALS
            and (sample_values != candidate_values[:, None]).any()
        ):
            totals.append(int(columns[candidate]))
    return totals
