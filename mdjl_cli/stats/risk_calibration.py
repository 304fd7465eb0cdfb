"""Map risk scores to survival curves, with a slope estimated from out-of-fold risks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.competing_risks import select_competing_events
from mdjl_cli.stats.cox import CLINICAL_PENALTY, estimate_baseline_hazard, estimate_stratum_hazards, fit_cox
from mdjl_cli.stats.curves import Hazards, PredictedCurves
from mdjl_cli.stats.risk_sets import RiskSets

MIN_SLOPE = 1e-3  # an uninformative model gets the marginal curve, and no ranking is reversed
MAX_LOG_HAZARD = 30


def compute_risk_scale(risk: np.ndarray) -> float:
    """Return the standard deviation of `risk`, or 1 if it is constant."""
    return float(risk.std()) or 1.0


def combine_out_of_fold_risks(held_out: Sequence[np.ndarray], risks: Sequence[np.ndarray]) -> np.ndarray:
    """Return each patient's risk from the refit that held the patient out.

    Refits differ in scale, so each is standardized by the mean and SD of its own training risks.

    Args:
        held_out: per refit, the mask of held-out patients. The masks partition the patients.
        risks: per refit, the risk of every patient.
    """
    combined = np.empty(len(risks[0]))
    for mask, risk in zip(held_out, risks, strict=True):
        combined[mask] = (risk[mask] - risk[~mask].mean()) / compute_risk_scale(risk[~mask])
    return combined


def _clip_log_hazard(log_hazard: np.ndarray) -> np.ndarray:
    return log_hazard.clip(-MAX_LOG_HAZARD, MAX_LOG_HAZARD)


@dataclass(frozen=True)
class Calibration:
    """The map from risks to curves. The event's log hazard is `slope` (risk - `centre`).

    Attributes:
        time, hazard: the event times, and the cumulative baseline hazard of all training patients.
        strata: the names of the training strata; None if unstratified.
        stratum_hazard: (strata, time) their cumulative baseline hazards. A new stratum uses `hazard`.
        competing_coefficients: the competing event's log hazard per unit of risk - `centre`, then of each
            preprocessed covariate; None without competing events.
        competing_time, competing_hazard, competing_stratum_hazard: the competing event's baselines.
    """

    centre: float
    slope: float
    time: np.ndarray
    hazard: np.ndarray
    strata: list[str] | None = None
    stratum_hazard: np.ndarray | None = None
    competing_coefficients: np.ndarray | None = None
    competing_time: np.ndarray | None = None
    competing_hazard: np.ndarray | None = None
    competing_stratum_hazard: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        risk: np.ndarray,
        out_of_fold: np.ndarray,
        outcomes: Outcomes,
        covariates: np.ndarray | None = None,
    ) -> Self:
        """Fit to the final model's training `risk` and the same patients' `out_of_fold` risk.

        The hazard of a competing event gets its own Cox model, of the risk and the `covariates`.
        """
        (slope,) = fit_cox(out_of_fold[:, None], RiskSets(outcomes), 1.0)
        slope, scale = max(float(slope), MIN_SLOPE), compute_risk_scale(risk)
        log_hazard = _clip_log_hazard(slope * out_of_fold)
        calibration = cls(
            float(risk.mean()),
            slope / scale,
            *estimate_baseline_hazard(log_hazard, outcomes),
            strata=None if outcomes.stratum is None else np.unique(outcomes.stratum).tolist(),
            stratum_hazard=estimate_stratum_hazards(log_hazard, outcomes),
        )
        if outcomes.competing is None:
            return calibration
        competing = select_competing_events(outcomes)
        x = np.column_stack([out_of_fold] if covariates is None else [out_of_fold, covariates])
        coefficients = fit_cox(x, RiskSets(competing), CLINICAL_PENALTY)
        log_hazard = _clip_log_hazard(x @ coefficients)
        time, hazard = estimate_baseline_hazard(log_hazard, competing)
        return replace(
            calibration,
            competing_coefficients=np.concatenate([coefficients[:1] / scale, coefficients[1:]]),
            competing_time=time,
            competing_hazard=hazard,
            competing_stratum_hazard=estimate_stratum_hazards(log_hazard, competing),
        )

    @property
    def has_competing_events(self) -> bool:
        """Whether the probability of the event is a cumulative incidence below 1 - survival."""
        return self.competing_coefficients is not None

    def predict_log_hazard(self, risk: np.ndarray) -> np.ndarray:
        """Return the log hazard ratio of each `risk` against the baseline."""
        return _clip_log_hazard(self.slope * (risk - self.centre))

    def find_strata(self, stratum: np.ndarray) -> np.ndarray:
        """Return the index in `strata` of each name in `stratum`, ignoring case; -1 if new or None."""
        names = self.strata or []
        indices = {name.casefold(): index for index, name in enumerate(names)}
        return np.array(
            [-1 if name is None else indices.get(str(name).casefold(), -1) for name in stratum], int
        )

    def predict_curves(
        self, risk: np.ndarray, covariates: np.ndarray | None = None, stratum: np.ndarray | None = None
    ) -> PredictedCurves:
        """Predict the patients' curves.

        Args:
            covariates: `Inputs.covariates`; required with competing events if training had covariates.
            stratum: (n,) names. None, like a new name, selects the baseline of all training patients.
        """
        index = None if self.strata is None or stratum is None else self.find_strata(stratum)

        def build_hazards(
            log_hazard: np.ndarray, time: np.ndarray, pooled: np.ndarray, by_stratum: np.ndarray | None
        ) -> Hazards:
            if index is None or by_stratum is None:
                return Hazards(log_hazard, time, pooled)
            return Hazards(log_hazard, time, np.vstack([pooled, by_stratum]), index + 1)

        event = build_hazards(self.predict_log_hazard(risk), self.time, self.hazard, self.stratum_hazard)
        if self.competing_coefficients is None:
            return PredictedCurves(event)
        assert self.competing_time is not None and self.competing_hazard is not None
        x = np.column_stack([risk - self.centre] if covariates is None else [risk - self.centre, covariates])
        log_hazard = _clip_log_hazard(x @ self.competing_coefficients)
        return PredictedCurves(
            event,
            build_hazards(
                log_hazard, self.competing_time, self.competing_hazard, self.competing_stratum_hazard
            ),
        )

    def predict_survival(self, risk: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the (patients, times) survival probabilities, for the pooled strata and no covariates."""
        return self.predict_curves(risk).compute_survival(times)
