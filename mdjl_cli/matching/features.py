"""Match the views and features of two cohorts by name, independently of their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.assays import have_conflicting_names
from mdjl_cli.matching.feature_map import FeatureMap, Gene, MatchStep
from mdjl_cli.patients import Patients

AMBIGUOUS = "ambiguous, left unmatched"
ABSENT = "not found"
MIN_ROW_NUMBERS = 20  # no run of Entrez IDs from 1 is this long

Names = Sequence[str] | np.ndarray


@dataclass(frozen=True)
class FeatureMatch:
    """The indices of the requested features among the available ones.

    Attributes:
        sources: per requested feature, the indices of the zero or more available features that measure it.
        steps: per requested feature, the matching step; None if unmatched.
        n_ambiguous: the number of names, on either side, left unmatched because they map to several genes.
    """

    sources: list[list[int]]
    steps: list[MatchStep | None]
    n_ambiguous: int

    @property
    def found(self) -> np.ndarray:
        """A mask of the requested features that have a match."""
        return np.array([bool(indices) for indices in self.sources], dtype=bool)

    @property
    def counts(self) -> dict[str, int]:
        """The non-zero counts of features per step, of unmatched features and of ambiguous names."""
        counts = {step.title: self.steps.count(step) for step in MatchStep}
        counts |= {ABSENT: self.steps.count(None), AMBIGUOUS: self.n_ambiguous}
        return {title: count for title, count in counts.items() if count}

    def format_counts(self) -> str:
        """Format `counts` as one line."""
        steps = "; ".join(f"{title}: {count}" for title, count in self.counts.items())
        return f"{self.found.sum()} of {len(self.sources)} features matched ({steps})"

    def take(self, values: np.ndarray) -> np.ndarray:
        """Convert (n, available) `values` to (n, requested) float32 values.

        An unmatched feature is NaN. A feature with several sources, such as a gene's probes, is the mean of
        the observed ones.
        """
        first_sources = [indices[0] if indices else 0 for indices in self.sources]
        aligned = values[:, first_sources].astype(np.float32, copy=False)
        aligned[:, ~self.found] = np.nan
        for feature, indices in enumerate(self.sources):
            if len(indices) > 1:
                probes = values[:, indices].astype(np.float64)
                n_observed = (~np.isnan(probes)).sum(1)
                aligned[:, feature] = np.nansum(probes, 1) / np.where(n_observed, n_observed, np.nan)
        return aligned


def match_features(requested: Names, available: Names, feature_map: FeatureMap | None = None) -> FeatureMatch:
    """Find each `requested` feature among the `available` ones.

    Equal names match first. The remaining names match if they map to the same gene.

    Args:
        requested: the feature names of a model or of the training cohort.
        available: the unique feature names of another cohort or table.
        feature_map: if None, only equal names and Ensembl IDs of any version match.
    """
    index_by_name = {name: index for index, name in enumerate(available)}
    sources = [[index_by_name[name]] if name in index_by_name else [] for name in requested]
    steps: list[MatchStep | None] = [MatchStep.EQUAL if indices else None for indices in sources]
    has_tables = feature_map is not None and feature_map.tables
    if all(sources) or not (has_tables or "." in "".join(chain(requested, available))):  # no Ensembl version
        return FeatureMatch(sources, steps, 0)

    requested_genes = _resolve_genes(requested, feature_map or FeatureMap())
    available_genes = _resolve_genes(available, feature_map or FeatureMap())
    requested_by_gene = _select_best_names(requested_genes)
    available_by_gene = _select_best_names(available_genes)
    for feature, name in enumerate(requested):
        gene = requested_genes.get(name)
        if sources[feature] or gene is None or gene.key not in available_by_gene:
            continue
        if name in requested_by_gene[gene.key]:
            matched_names = available_by_gene[gene.key]
            sources[feature] = [index_by_name[matched_name] for matched_name in matched_names]
            steps[feature] = max(
                gene.step, *(available_genes[matched_name].step for matched_name in matched_names)
            )

    unshared_names = requested_genes.keys() ^ available_genes.keys()
    genes = requested_genes | available_genes
    return FeatureMatch(sources, steps, sum(genes[name].key is None for name in unshared_names))


def _resolve_genes(names: Names, feature_map: FeatureMap) -> dict[str, Gene]:
    """Resolve `names` to genes, omitting row numbers, which look like Entrez IDs."""
    genes = {name: feature_map.resolve_gene(name) for name in names}
    if all(str(number) in genes for number in range(1, MIN_ROW_NUMBERS + 1)):
        return {name: gene for name, gene in genes.items() if gene.step != MatchStep.ENTREZ}
    return genes


def _select_best_names(genes: dict[str, Gene]) -> dict[str | None, list[str]]:
    """Return each gene's most reliable names, sorted. An alias next to the symbol is a different feature."""
    names_by_gene: dict[str | None, list[str]] = {}
    for name in sorted(genes, key=lambda name: (genes[name].step, name)):
        key, step = genes[name]
        if key is None:
            continue
        names = names_by_gene.setdefault(key, [])
        if not names or step == genes[names[0]].step or genes[names[0]].step == MatchStep.PROBE:
            names.append(name)
    return names_by_gene


def match_views(requested: Sequence[str], available: Sequence[str], cohort_name: str = "") -> dict[str, str]:
    """Map `requested` views to `available` ones by case-insensitive name.

    Two single views match under any names, unless those denote different assays.

    Raises:
        MdjlError: no view matches, and `cohort_name` is not empty.
    """
    if len(requested) == len(available) == 1 and not have_conflicting_names(requested[0], available[0]):
        return {requested[0]: available[0]}
    by_lower_case = {name.lower(): name for name in available}
    matched_views = {
        name: name if name in available else by_lower_case[name.lower()]
        for name in requested
        if name.lower() in by_lower_case
    }
    if cohort_name and requested and not matched_views:
        raise MdjlError(
            f"{cohort_name} has the views {', '.join(available)}, and none of {', '.join(requested)}. "
            "Views are matched by name: rename their files, or name them in a dataset YAML."
        )
    return matched_views


def align_views(
    patients: Patients,
    features: Mapping[str, np.ndarray],
    feature_map: FeatureMap | None = None,
    keep_unmatched: bool = False,
) -> tuple[Patients, dict[str, FeatureMatch]]:
    """Rename and reorder the views and features of `patients` to match another cohort or a model.

    Args:
        patients: before preprocessing.
        features: per view, the requested feature names.
        feature_map: see `match_features`.
        keep_unmatched: append each view's unmatched features, which the library sizes of counts need.

    Returns:
        The patients with every matched view, in which unmatched features are NaN, and each view's match.
    """
    views, names, matches = {}, {}, {}
    for name, matched_view in match_views(list(features), list(patients.views)).items():
        available, values = patients.features[matched_view], patients.views[matched_view]
        matches[name] = match = match_features(features[name], available, feature_map)
        views[name], names[name] = match.take(values), features[name]
        if keep_unmatched:
            unmatched = np.setdiff1d(np.arange(len(available)), list(chain.from_iterable(match.sources)))
            views[name] = np.hstack([views[name], values[:, unmatched]])
            names[name] = np.concatenate([names[name], available[unmatched]])
    return replace(patients, views=views, features=names), matches
