"""A fitted pipeline, which scores patients from their unprocessed values."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Model
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.stats.curves import PredictedCurves
from mdjl_cli.stats.risk_calibration import Calibration


@dataclass(frozen=True)
class Pipeline:
    """Preprocessing, model and calibration, all learned from the same training patients.

    Attributes:
        cutoff: the risk above which an individually scored patient is in the high-risk group; NaN if the
            training patients were not scored.
        calibration: None if no survival curves were requested, or a refit failed.
        tertile_cutoffs: (2,) the cutoffs of three risk groups; None if the training patients were not scored.
    """

    preprocessor: Preprocessor
    model: Model
    cutoff: float
    calibration: Calibration | None
    tertile_cutoffs: np.ndarray | None = None

    def predict_risk(self, patients: Patients) -> np.ndarray:
        """Predict (n,) risks, independently per patient; higher is worse. Features are matched by name."""
        with threadpool_limits(1):
            return require_finite(self.model.predict(self.preprocessor.transform(patients)))

    def predict_curves(
        self, patients: Patients, risk: np.ndarray, stratum: np.ndarray | None = None
    ) -> PredictedCurves:
        """Predict the curves of `patients`, given their `risk`. See `Calibration.predict_curves`."""
        assert self.calibration is not None
        covariates = None
        if self.calibration.has_competing_events:
            covariates = self.preprocessor.transform(patients).covariates
        return self.calibration.predict_curves(risk, covariates, stratum)


def require_finite(risk: np.ndarray) -> np.ndarray:
    """Return `risk`, or raise if training diverged to non-finite values."""
    if not np.isfinite(risk).all():
        raise MdjlError(
            "Training diverged: the model's risks are not finite. Lower model.learning_rate, or reduce "
            "extreme values with preprocess.rank or preprocess.log."
        )
    return risk
