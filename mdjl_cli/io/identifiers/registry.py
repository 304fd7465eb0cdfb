"""Resolve all variants of the sample and patient IDs in one study."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from mdjl_cli.io.identifiers.sample_types import Rank, classify_barcode_code, classify_label, classify_labels

BARCODE = re.compile(r"(TCGA-[A-Z\d]{2}-[A-Z\d]{4}|TARGET-\d\d-[A-Z\d]{6})(?:-(\d\d)[A-Z]?)?(?:-.*)?")
GEO_SAMPLE = re.compile(r"GSM\d+")
SEPARATOR = re.compile(r"[._\s\u2010-\u2015]")
# R prefixes "X" to names that start with a digit; spreadsheets strip leading zeros and append ".0".
MANGLING = re.compile(r"^X(?=\d)0*(?=\d)|(?<!\d)0+(?=\d)|(?<=\d)-0$")
TYPE_SUFFIX = re.compile(r"(.*\d|.*[^\W_](?=[\W_]))[\W_]?(t|n|nat|tumou?r|normal|adjacent|adj)", re.I)
FILE_NAME = re.compile(r".+\.(bam|sam|cram|cel|idat|fastq|fq|counts?|sf|txt|tsv|raw)(\.gz)?", re.I)
MAX_TOKENS = 24
MIN_PAIRED_FRACTION = 0.1


class Sample(NamedTuple):
    """A sample. Tuples sort by patient, then by descending priority.

    Attributes:
        key: the normalized sample ID.
        types: the sample type labels that `dataset.sample_type` can select.
        rank_labels: the subset of `types` from which `rank` was derived.
    """

    patient: str
    rank: Rank
    key: str
    types: tuple[str, ...] = ()
    rank_labels: tuple[str, ...] = ()


@lru_cache(maxsize=2**16)
def normalize_id(name: str) -> str:
    """Normalize the case and separators of the ID `name`, which programs such as R alter."""
    return SEPARATOR.sub("-", unicodedata.normalize("NFKC", name).strip().upper())


def is_barcode(name: str) -> bool:
    """Return whether `name` is a TCGA or TARGET barcode, with any case and separators."""
    return BARCODE.fullmatch(normalize_id(name)) is not None


def is_public_id(name: str) -> bool:
    """Return whether `name` is a barcode or GEO accession, which is unique across studies."""
    return is_barcode(name) or GEO_SAMPLE.fullmatch(normalize_id(name)) is not None


def _strip_mangling(key: str) -> str:
    return key if BARCODE.fullmatch(key) else MANGLING.sub("", key)


def _match_type_suffix(name: str) -> re.Match[str] | None:
    """Match `name`, such as `P1_T`, as (base ID, sample type). Barcodes never match."""
    return TYPE_SUFFIX.fullmatch(name) if name[-1:].isalpha() and not is_barcode(name) else None


def _has_normal_suffix(name: str) -> bool:
    suffixed = _match_type_suffix(name)
    return suffixed is not None and classify_label(suffixed[2]) == Rank.NORMAL


def _has_paired_samples(names: list[str], keys: set[str]) -> bool:
    """Return whether `names` include tumour-normal pairs such as `P1_T` and `P1_N`."""
    ranks, is_unambiguous = defaultdict(set), False
    for suffixed in filter(None, map(_match_type_suffix, names)):
        ranks[normalize_id(suffixed[1])].add(classify_label(suffixed[2]))
        is_unambiguous |= len(suffixed[0]) > len(suffixed[1]) + 1
    pair_count = sum(
        Rank.NORMAL in sample_ranks and (len(sample_ranks) > 1 or base_id in keys)
        for base_id, sample_ranks in ranks.items()
    )
    # In a large set of IDs that end in a letter, a few N/T pairs are coincidental.
    return pair_count >= max(2, 0 if is_unambiguous else MIN_PAIRED_FRACTION * len(keys))


@lru_cache(maxsize=2**16)
def _parse_sample_id(name: str) -> Sample:
    key = normalize_id(name)
    barcode = BARCODE.fullmatch(key)
    if barcode is None or barcode[2] is None:
        return Sample(barcode[1] if barcode else key, Rank.UNSTATED, key)
    return Sample(barcode[1], classify_barcode_code(int(barcode[2])), key, (barcode[2],))


class Registry:
    """Resolves the IDs in one study's files to patients, and stores each patient's display ID.

    Attributes:
        matched_variants: the ID variants that were matched to a patient, for the data check.
        type_columns: the columns that were read as sample types, likewise.
    """

    def __init__(self) -> None:
        self.matched_variants: list[str] = []
        self.type_columns: list[str] = []
        self._linked: dict[str, Sample] = {}  # mapped by a sample table
        self._variants: dict[str, Sample] = {}  # matched by ID variant
        self._aliases: dict[str, str] = {}
        self._display_ids: dict[str, str] = {}
        self._by_unmangled: dict[str, set[str]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self._display_ids)

    def list_patients(self) -> list[str]:
        """Return the display IDs of all registered patients."""
        patient_keys = {sample.patient for sample in self._linked.values()}
        return [
            name for key, name in self._display_ids.items() if key not in self._linked or key in patient_keys
        ]

    def link_sample(
        self, sample: str, patient: str, rank_labels: tuple[str, ...], labels: tuple[str, ...] = ()
    ) -> bool:
        """Map `sample` to `patient`; return False if it is already mapped to another patient.

        Args:
            rank_labels: the sample type labels that determine its rank.
            labels: additional labels, used only by `dataset.sample_type`.
        """
        key = normalize_id(sample)
        if is_barcode(sample):  # a barcode encodes its patient and, optionally, its sample type
            if _parse_sample_id(sample).types:
                return True
            patient = sample
        patient_key = self._variants.get(normalize_id(patient), _parse_sample_id(patient)).patient
        self._store_display_id(patient_key, patient)
        self._by_unmangled[_strip_mangling(key)].add(key)
        rank, types = classify_labels(rank_labels), (*rank_labels, *labels)
        if key != normalize_id(patient):
            types = (*types, key.rpartition("-")[2])
            if rank == Rank.UNSTATED and (suffixed := _match_type_suffix(sample)):
                rank = (
                    classify_label(suffixed[2])
                    if normalize_id(suffixed[1]) == normalize_id(patient)
                    else rank
                )
        existing = self._linked.get(key)
        if existing is None or (existing.patient == patient_key and existing.rank == Rank.UNSTATED):
            self._linked[key] = existing = Sample(patient_key, rank, key, types, rank_labels)
        return existing.patient == patient_key

    def add_aliases(self, names: Mapping[str, str]) -> None:
        """Register `names`, a mapping from aliases such as file names to registered IDs."""
        for alias, name in names.items():
            self._aliases.setdefault(normalize_id(alias), name)

    def resolve_id(self, name: str) -> Sample:
        """Return the sample that `name` identifies, with the patient's normalized ID."""
        sample = _parse_sample_id(name)
        return self._linked.get(sample.key) or self._variants.get(sample.key, sample)

    def register_id(self, name: str) -> Sample:
        """Register the patient or sample ID `name`, and return its sample with the first-seen display ID."""
        sample = self.resolve_id(name)
        return sample._replace(patient=self._store_display_id(sample.patient, name))

    def is_resolvable(self, name: str) -> bool:
        """Return whether `name`, or an ID of which it is a variant, belongs to a registered patient."""
        return (
            self._is_registered(name)
            or self._find_original_id(name) is not None
            or self._find_base_id(name) is not None
        )

    def has_embedded_ids(self, names: Collection[str]) -> bool:
        """Return whether `names` contain registered IDs, as in `aligned/P1.bam` or `P1 Intensity`."""
        matches = filter(None, map(self._find_embedded_id, names if self._display_ids else ()))
        return len(list(islice(matches, 2))) >= min(2, len(names))

    def match_variants(self, names: Collection[str]) -> None:
        """Match the unregistered IDs among one table's `names` to registered patients, where unambiguous."""
        unknown = [name for name in dict.fromkeys(names) if not self._is_registered(name)]
        keys = set(map(normalize_id, names))
        originals = {name: self._find_original_id(name) for name in unknown}
        variant_counts = Counter(map(_strip_mangling, keys))
        has_pairs = _has_paired_samples(unknown, keys)
        # Resolving `P1_N` does not imply that the tumour's ID, such as `P1_CA`, resolves too.
        has_resolved_tumour = any(self.is_resolvable(name) and not _has_normal_suffix(name) for name in names)
        searches_substrings = not has_resolved_tumour and self.has_embedded_ids(unknown)
        for name, original in originals.items():
            key = normalize_id(name)
            # 7 and 007 in one table are two patients.
            if original is not None and variant_counts[_strip_mangling(key)] == 1:
                self._variants[key] = self.resolve_id(original)
            elif (suffixed := _match_type_suffix(name)) and (
                has_pairs or self._is_sample_of_registered_id(name, keys)
            ):
                self._add_sample_variant(name, self._find_base_id(name) or suffixed[1], suffixed[2])
            elif searches_substrings and (embedded := self._find_embedded_id(name)):
                self._add_sample_variant(name, *embedded)
            else:
                continue
            self.matched_variants.append(f"{name} ({self.register_id(name).patient})")

    def _add_sample_variant(self, name: str, base_id: str, remainder: str) -> None:
        """Register `name`, which consists of `base_id` and a `remainder` that may give the sample type."""
        base_sample = self.resolve_id(base_id)
        self._store_display_id(base_sample.patient, base_id)
        words = re.findall(r"[^\W_]+", remainder)
        rank = base_sample.rank if base_sample.rank != Rank.UNSTATED else classify_labels(words)
        self._variants[normalize_id(name)] = Sample(
            base_sample.patient, rank, normalize_id(name), (*base_sample.types, remainder, *words)
        )

    def _store_display_id(self, key: str, name: str) -> str:
        if key not in self._display_ids:
            self._display_ids[key] = key if is_barcode(key) else name
            self._by_unmangled[_strip_mangling(key)].add(key)
        return self._display_ids[key]

    def _is_registered(self, name: str) -> bool:
        return self.resolve_id(name).patient in self._display_ids

    def _find_original_id(self, name: str) -> str | None:
        """Return the unique registered ID of which `name` is an alias or a mangled variant, or None."""
        key = normalize_id(name)
        originals = self._by_unmangled.get(_strip_mangling(key), ())
        return next(iter(originals)) if len(originals) == 1 else self._aliases.get(key)

    def _find_base_id(self, name: str) -> str | None:
        """Return the registered ID that `name` extends with a sample type suffix, as in `P1.N`, or None."""
        suffixed = _match_type_suffix(name)
        if suffixed is None:
            return None
        return suffixed[1] if self._is_registered(suffixed[1]) else self._find_original_id(suffixed[1])

    def _is_sample_of_registered_id(self, name: str, keys: set[str]) -> bool:
        """Return whether `name` is a suffixed registered ID that cannot override that ID in `keys`."""
        base_id = self._find_base_id(name)
        return base_id is not None and (
            normalize_id(base_id) not in keys or classify_label(name) == Rank.NORMAL
        )

    def _find_embedded_id(self, name: str) -> tuple[str, str] | None:
        """Return the longest token sequence of `name` that is a registered ID, and the remainder."""
        words = list(re.finditer(r"[^\W_]+", name))[-MAX_TOKENS:]
        spans = [(first.start(), last.end()) for i, first in enumerate(words) for last in words[i:]]
        for start, end in sorted(spans, key=lambda span: (span[0] - span[1], -span[0])):
            part = name[start:end]
            # The number in a name such as `Sample 3` may be a column index.
            is_whole_file_name = FILE_NAME.fullmatch(name) and name[start - 1 : start] in ("", "/", "\\")
            if (not part.isdigit() or is_whole_file_name) and self._is_registered(part):
                return part, f"{name[:start]} {name[end:]}".strip(" ._-")
        return None
