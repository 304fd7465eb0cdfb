"""Similarity network fusion (Wang et al., Nature Methods 2014) as a function of views."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.compute.resources import require_memory
from mdjl_cli.errors import MdjlError
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.networks import FusionSettings
from mdjl_cli.settings.preprocessing import PreprocessSettings

BYTES_PER_PAIR_AND_VIEW = 80  # ten float64 work matrices


def fuse_similarity_networks(
    views: Cohort | Mapping[str, pd.DataFrame],
    K: int = 20,
    T: int = 30,
    mu: float = 0.5,
    standardize: bool = True,
) -> pd.DataFrame:
    """Fuse one patient similarity network per view into one, as R's SNFtool does.

    No outcome is used. All patients shape the network, so it suits clustering, and is not an input for
    cross-validation.

    Args:
        views: a patients-by-features table per view, with the same patients in any order and without missing
            values; or a cohort, whose views get the default preprocessing.
        K: the number of nearest neighbours; at most the number of other patients are used.
        T: the number of diffusion iterations.
        mu: scales the bandwidth of the similarity kernel; SNFtool calls it sigma.
        standardize: convert each feature of the tables to z-scores.

    Returns:
        The symmetric patients-by-patients similarities, in the patient order of the first view.

    Example:
        >>> fuse_similarity_networks({"mrna": mrna, "methylation": methylation}, K=10)
    """
    from mdjl_cli.models.mdjl.fusion import compute_fused_similarity

    settings = FusionSettings.from_values({"K": K, "T": T, "mu": mu})
    if isinstance(views, Cohort):
        patients = views.patients
        preprocessor = Preprocessor.from_settings(PreprocessSettings.from_values({}), list(patients.views))
        patient_ids = pd.Index(patients.ids, name="patient")
        arrays = list(preprocessor.fit_transform(patients).views.values())
    else:
        patient_ids, arrays = _align_tables(views)
        arrays = [_compute_z_scores(values) for values in arrays] if standardize else arrays
    if not arrays or len(patient_ids) < 3:
        raise MdjlError(
            f"views must have at least 1 view and 3 patients, but has {len(arrays)} and {len(patient_ids)}."
        )
    require_memory(
        BYTES_PER_PAIR_AND_VIEW * len(arrays) * len(patient_ids) ** 2,
        f"Fusing {len(arrays)} networks of {len(patient_ids)} patients",
    )
    similarity = compute_fused_similarity(arrays, settings.K, settings.T, settings.mu)
    return pd.DataFrame(similarity, patient_ids, patient_ids)


def _align_tables(views: Mapping[str, pd.DataFrame]) -> tuple[pd.Index, list[np.ndarray]]:
    """Return the patient IDs of the first table, and every table's float64 values in that order."""
    if not isinstance(views, Mapping) or not views:
        raise MdjlError("views must be a cohort or a non-empty dict of tables, such as {'mrna': table}.")
    tables = {name: pd.DataFrame(table) for name, table in views.items()}
    patient_ids, arrays = next(iter(tables.values())).index, []
    for name, table in tables.items():
        if table.index.has_duplicates or len(table.index.symmetric_difference(patient_ids, sort=False)):
            raise MdjlError(
                f"View {name} must have one row for each patient of the first view, and no others. Patients "
                "are rows; mdjl.Cohort joins views that differ."
            )
        values = table.select_dtypes(["number", "bool"]).loc[patient_ids].to_numpy(float, na_value=np.nan)
        if values.shape != table.shape or not np.isfinite(values).all():
            raise MdjlError(
                f"View {name} must hold finite numbers, without text or missing values. Pass an mdjl.Cohort "
                "to impute missing values."
            )
        arrays.append(values)
    return patient_ids, arrays


def _compute_z_scores(values: np.ndarray) -> np.ndarray:
    """Standardise in float64, as SNFtool does. A constant feature becomes 0."""
    varies = np.ptp(values, axis=0) > 0
    return (values - values.mean(axis=0)) / np.where(varies, values.std(axis=0, ddof=1), np.inf)
