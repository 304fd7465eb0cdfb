"""Classify samples by tissue type."""

import re
from collections.abc import Collection, Iterable
from enum import IntEnum


class Rank(IntEnum):
    """Sample priority, highest first. NORMAL and CULTURE samples are excluded by default."""

    PRIMARY = 0
    TUMOUR = 1
    LATER_TUMOUR = 2  # a recurrence or metastasis
    UNSTATED = 3
    NORMAL = 4
    CULTURE = 5  # a cell line or xenograft


MAX_TYPES = 8
TUMOUR_WORD = r"(tumou?r(al|ous)?|cancer(ous)?|neoplastic|malignant)"
INVASION = "inva[ds]|infiltrat|exten[ds]|involv"  # of adjacent organs, by a tumour
# The first match applies, so "non-tumor" is normal and "primary xenograft" is a culture.
RANK_PATTERNS = {
    Rank.CULTURE: re.compile(
        r"cell ?line|xenograft|\bpdx\b|organoid|cancer model|neurosphere|reprogrammed cells|immortali[sz]ed"
        r"|adherent suspension"
    ),
    Rank.NORMAL: re.compile(
        rf"\b(normal(?! like| karyotyp| cytogenet)|healthy|germline|benign|nat)\b"
        rf"|^(?!.*({INVASION})).*\badjacent\b"
        rf"|^(n|nt|nb|norm|adj|control|ctrl)$|\b(non|not|para|peri) ?{TUMOUR_WORD}\b"
    ),
    Rank.LATER_TUMOUR: re.compile(r"(?<!non )(?<!non)(metast|recurr|relaps)|^(met|tm|tr)$"),
    Rank.PRIMARY: re.compile(r"primary|^(tp|(at |initial )?diagnosis)$"),
    Rank.TUMOUR: re.compile(rf"\b{TUMOUR_WORD}\b|(carcin|sarc|blast|melan|lymph|gli)oma|leuka?emi|^(t|tum)$"),
}
# The reference channel of a two-colour array does not describe the sample.
REFERENCE = re.compile(r"\b(reference|pool|pooled)\b")
# The sample type codes of TCGA and TARGET barcodes.
PRIMARY_CODES = (1, 3, 9)
NORMAL_CODES = range(10, 30)  # with control analytes
CULTURE_CODES = range(50, 70)


def classify_label(text: str) -> Rank:
    """Return the rank of the sample type label `text`, such as "Solid Tissue Normal" or "T"."""
    words = " ".join(re.findall(r"[a-z]+", text.lower()))
    if REFERENCE.search(words):
        return Rank.UNSTATED
    return next((rank for rank, pattern in RANK_PATTERNS.items() if pattern.search(words)), Rank.UNSTATED)


def classify_labels(types: Iterable[str]) -> Rank:
    """Return the rank of a sample with the labels `types`; culture and normal labels take precedence."""
    ranks = set(map(classify_label, types))
    return next((rank for rank in RANK_PATTERNS if rank in ranks), Rank.UNSTATED)


def contrasts_tumour_and_normal(labels: Collection[str]) -> bool:
    """Return whether all `labels` are sample types, with both tumour and normal tissue among them."""
    if len(labels) > MAX_TYPES:
        return False
    ranks = set(map(classify_label, labels))
    return Rank.NORMAL in ranks and Rank.UNSTATED not in ranks and min(ranks) < Rank.UNSTATED


def classify_barcode_code(code: int) -> Rank:
    """Return the rank of the two-digit sample type `code` of a barcode."""
    if code in PRIMARY_CODES:
        return Rank.PRIMARY
    if code in NORMAL_CODES:
        return Rank.NORMAL
    return Rank.CULTURE if code in CULTURE_CODES else Rank.LATER_TUMOUR
