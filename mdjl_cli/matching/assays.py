"""Tell whether two views of different names are the same kind of measurement."""

import re

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import Patients

# In order of precedence: "mirna_expression" is not mRNA.
ASSAY_PATTERNS = {
    "methylation": r"methy|\bmeth\b|\b(hm)?(27|450|850)k?\b|\bdnam\b",
    "miRNA": r"mirna|microrna|\bmir\b|mirseq",
    "protein": r"prote|rppa",
    "copy number": r"\bs?cn[av]s?\b|copy|gistic",
    "mutations": r"\bmut|\bmaf\b|\bsnvs?\b",
    "mRNA": r"rna|expr|transcript|\b(counts|tpm|fpkm|gex)\b",
}
SAMPLED_VALUES = 200  # rows and columns
MIN_VALUES = 50
MAX_CALL = 2


def find_named_assay(view: str) -> str | None:
    """Return the assay that the name `view` denotes, or None for a name such as "data"."""
    words = re.sub(r"[\W_]+", " ", view.lower())
    return next((assay for assay, pattern in ASSAY_PATTERNS.items() if re.search(pattern, words)), None)


def have_conflicting_names(first_view: str, second_view: str) -> bool:
    """Test whether both names denote an assay, and not the same one."""
    assays = {find_named_assay(first_view), find_named_assay(second_view)}
    return len(assays) == 2 and None not in assays


def require_same_assay(first: Patients, second: Patients, cohort_name: str) -> None:
    """Raise `MdjlError` if each cohort has one view, and those differ in name and in assay.

    Such views would otherwise be matched, and a gene's methylation has the name of its expression.
    """
    if len(first.views) != 1 or len(second.views) != 1:
        return
    ((first_view, first_values),), ((second_view, second_values),) = first.views.items(), second.views.items()
    if first_view.lower() == second_view.lower():
        return
    kinds = find_named_assay(first_view), find_named_assay(second_view)
    if None in kinds:
        kinds = _classify_values(first_values), _classify_values(second_values)
    if None not in kinds and kinds[0] != kinds[1]:
        raise MdjlError(
            f"The view {second_view} of {cohort_name} holds {kinds[1]}, but the training view {first_view} "
            f"holds {kinds[0]}. Provide the same assay. If it is the same, name the view {first_view}."
        )


def _classify_values(values: np.ndarray) -> str | None:
    sample = values[:: 1 + len(values) // SAMPLED_VALUES, :: 1 + values.shape[1] // SAMPLED_VALUES]
    observed = sample[~np.isnan(sample)]
    if len(observed) < MIN_VALUES:
        return None
    calls = np.rint(observed).clip(-MAX_CALL, MAX_CALL)
    if np.array_equal(observed, calls):
        return "discrete calls"
    if observed.min() >= 0 and observed.max() <= 1:
        return "fractions from 0 to 1, as methylation does"
    return "unbounded continuous values"
