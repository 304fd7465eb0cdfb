"""A sparse linear signature that approximates the ensemble's risk."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import InstanceOf

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.carriers import MIN_CARRIERS, count_carriers
from mdjl_cli.models.ensemble.external_scores import SourceRow
from mdjl_cli.models.ensemble.model import Ensemble
from mdjl_cli.models.ensemble.sources import Evidence
from mdjl_cli.models.feature_tables.names import read_names
from mdjl_cli.models.linear.base import LinearModel, require_unranked
from mdjl_cli.models.linear.synonyms import Synonyms, match_names
from mdjl_cli.models.strata import centre_within_strata, get_stratum_indices
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing.columns import compute_moments
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.ties import Z_SCORE_TOLERANCE, argsort_with_ties, compute_tolerance
from mdjl_cli.settings.schema import Count, Names

CANDIDATE_POOL_SIZE = 300  # the number of candidates, by correlation with the ensemble's risk
# The selection criterion is the sum's covariance with that risk, divided by its SD to this power. 0 ignores
# redundancy between features; 1 maximises the correlation of the sum, which overfits.
REDUNDANCY_EXPONENT = 0.3
DUPLICATE_CORRELATION = (
    0.98  # a feature above this correlation duplicates a selected one, such as two loci of one miRNA
)
RIDGE_PENALTY = 1.0  # added to the correlation matrix of the selected features; shrinks towards equal weights


@dataclass(kw_only=True, eq=False)
class Signature(LinearModel):
    """A weighted sum of at most `size` features and of all covariates.

    The ensemble is fitted first, because its risk is a less noisy target than the outcomes. Forward selection
    then picks the features whose sum best approximates that risk. The fitted model requires only those
    features.

    Args:
        size: the maximum number of features over all views.
        candidates: the candidate feature names, or a file that lists them. Defaults to all features.
        evidence: external priors and source cohorts for the ensemble. Not stored in bundles.
        synonyms: the cohort features that `feature_map` matched to the candidates. Not stored in bundles.

    Attributes:
        sources_: the contribution of each external source to the ensemble.

    Example:
        >>> Signature(size=5).fit({"mrna": mrna}, outcomes).features_
    """

    size: Count = 10
    candidates: Names | None = None
    evidence: InstanceOf[Evidence] | None = field(default=None, repr=False, metadata={"stored": False})
    synonyms: Synonyms | None = field(default=None, repr=False, metadata={"stored": False})

    sources_: list[SourceRow] = field(init=False, repr=False)

    def adapt_preprocessor(self, preprocessor: Preprocessor, patients: Patients) -> Preprocessor:
        """Reject rank transforms and switch to mean imputation, so that the model is a closed formula."""
        require_unranked(preprocessor, "signature")
        self._match_candidates({view: patients.features[view] for view in preprocessor.scalers})
        scalers = {view: replace(scaler, neighbours=0) for view, scaler in preprocessor.scalers.items()}
        return replace(preprocessor, scalers=scalers)

    def get_input_files(self) -> list[str]:
        """Return the path of the candidates file, if `candidates` names one."""
        names = self.candidates or []
        return names if len(names) == 1 and Path(names[0]).expanduser().is_file() else []

    def get_named_features(self) -> list[str]:
        """Return the candidate names, as the user wrote them."""
        files = self.get_input_files()
        return read_names(files[0]) if files else list(self.candidates or [])

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Estimate the peak bytes, which are those of the ensemble fit."""
        return Ensemble().estimate_memory(n_patients, feature_counts)

    def _fit(self, training: TrainingSet) -> None:
        self.features_, unmatched = self._match_candidates(training.inputs.features)
        if unmatched:
            self.notes_.append(
                f"{len(unmatched)} candidate(s) are not among the features, such as {unmatched[0]}."
            )
        inputs = training.inputs.select(self.features_, self.covariate_names_)
        # The leakage test of an external source requires many features, so the ensemble then receives all.
        ensemble_training = training if self.evidence else replace(training, inputs=inputs)
        (ensemble,) = Ensemble(evidence=self.evidence).fit_many([ensemble_training])
        self.notes_ += ensemble.notes_
        self.sources_ = ensemble.sources_
        risk = ensemble.predict(ensemble_training.inputs)
        omics_risk = risk - inputs.covariates @ ensemble.covariate_coefficients_
        strata = get_stratum_indices(training.outcomes)
        weights, score = self._fit_sparse_weights(inputs, omics_risk, strata)
        # Scale the sum by regression on the ensemble's risk. A Cox fit would overestimate its coefficient
        # relative to the covariates, because the features were selected on the same outcomes.
        design = centre_within_strata(np.column_stack([score, inputs.covariates]), strata)
        coefficients = np.linalg.lstsq(design, centre_within_strata(risk, strata), rcond=1e-6)[0]
        self.covariate_coef_ = coefficients[1:]
        self._set_nonzero_coefficients(coefficients[0] * weights)

    def _match_candidates(self, features: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[str]]:
        """Return the candidate features of each view that has any, and the unmatched candidate names."""
        if not self.candidates:
            return features, []
        candidates = self.get_named_features()
        allowed, matched = {}, set[str]()
        for view, names in features.items():
            matches = match_names(view, names, candidates, self.synonyms)
            allowed[view] = names[pd.Index(names).isin(chain.from_iterable(matches.values()))]
            matched.update(matches)
        if not matched:
            examples = ", ".join(name for names in features.values() for name in names[:2])
            raise MdjlError(
                f"model.candidates must name features, or a file that lists them, and {candidates[0]} is "
                f"neither. The features have names such as {examples}; feature_map matches other IDs."
            )
        unmatched = [name for name in candidates if name not in matched]
        return {view: names for view, names in allowed.items() if len(names)}, unmatched

    def _fit_sparse_weights(
        self, inputs: Inputs, risk: np.ndarray, strata: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Select at most `size` features and fit them to `risk`, within any `strata`.

        Returns:
            The weights of the concatenated z-scores of all views, and the (n,) weighted sum.
        """
        views = list(inputs.views.values())
        # The weight and centre of a rare feature would describe its few carriers.
        is_common = np.concatenate([count_carriers(x, ignore_zeros=True) for x in views]) >= MIN_CARRIERS
        if strata is not None:
            views = [centre_within_strata(values, strata) for values in views]
        centred = centre_within_strata(risk, strata)
        covariance = np.concatenate([np.einsum("n,np->p", centred, x) for x in views]) / len(risk)
        sd = np.concatenate([compute_moments(x)[1] for x in views])
        min_sd = 0 if strata is None else Z_SCORE_TOLERANCE  # centring a constant leaves rounding error
        target_covariance = np.divide(covariance, sd, out=np.zeros_like(sd), where=is_common & (sd > min_sd))
        pool = argsort_with_ties(-np.abs(target_covariance), compute_tolerance(target_covariance))[
            : max(CANDIDATE_POOL_SIZE, 2 * self.size)
        ]
        pool = np.sort(pool[target_covariance[pool] != 0])
        x = _take_columns(views, pool) / sd[pool]
        x -= x.mean(0)
        selected = select_forward(x, target_covariance[pool], self.size)
        x, columns = x[:, selected], pool[selected]
        coefficients = np.linalg.solve(
            x.T @ x / len(x) + RIDGE_PENALTY * np.eye(len(selected)), target_covariance[columns]
        )
        weights = np.zeros(len(sd))
        weights[columns] = coefficients / sd[columns]
        return weights, x @ coefficients


def select_forward(x: np.ndarray, target_covariance: np.ndarray, size: int) -> list[int]:
    """Select columns for an equal-weight sum by greedy forward selection, penalising redundancy.

    Args:
        x: (n, p) z-scores.
        target_covariance: (p,) covariance of each column with the target; its sign orients the column.
        size: the maximum number of columns.
    """
    oriented = x * np.sign(target_covariance)
    selected: list[int] = []
    total, total_covariance = np.zeros(len(x)), 0.0
    available = np.ones(len(target_covariance), dtype=bool)
    while len(selected) < size and available.any():
        variance = (total @ total + 2 * total @ oriented) / len(x) + 1
        criterion = (total_covariance + np.abs(target_covariance)) / variance.clip(1) ** (
            REDUNDANCY_EXPONENT / 2
        )
        is_best = available & (criterion >= criterion[available].max() * (1 - Z_SCORE_TOLERANCE))
        best = int(is_best.argmax())  # ties within rounding error go to the lowest index
        selected.append(best)
        total += oriented[:, best]
        total_covariance += abs(target_covariance[best])
        available &= np.abs(x[:, best] @ x) < DUPLICATE_CORRELATION * (x[:, best] @ x[:, best])
    return selected


def _take_columns(views: list[np.ndarray], columns: np.ndarray) -> np.ndarray:
    """Return the sorted `columns` of the concatenated `views`, without concatenating the views."""
    parts, start = [], 0
    for values in views:
        stop = start + values.shape[1]
        parts.append(values[:, columns[(start <= columns) & (columns < stop)] - start])
        start = stop
    return np.hstack(parts, dtype=float)
