"""Simulate a cohort with a known signal."""

from collections.abc import Mapping

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.covariates import build_clinical_frame
from mdjl_cli.patients import Outcomes, Patients, Study

N_BACKGROUND_FACTORS = 4
PLANTED_FRACTION = 0.1
MEDIAN_DAYS = 600


def simulate(
    n_patients: int, features: Mapping[str, int], signal: float = 1.0, censoring: float = 0.3, seed: int = 0
) -> Study:
    """Draw a cohort whose log hazard is `signal` * (1.2 s + 0.6 u v + 0.3 age), all standard normal.

    The factor s is shared: a tenth of each view's features, named `planted_up_*` or `planted_down_*`,
    follow it. Another tenth, `interacting_*`, follow u in the first view and v in the others, so that
    only a model that crosses views can use them. The rest is noise with factors that carry no risk.
    Times are integer days, so some are tied. About `censoring` of the patients are censored.
    """
    if n_patients < 1 or not features or min(features.values()) < 1 or not 0 <= censoring < 1:
        raise MdjlError(
            "A simulated cohort needs dataset.n_patients and each of dataset.features to be at least 1, "
            f"and dataset.censoring in [0, 1); got {n_patients}, {dict(features)} and {censoring}.",
            setting="dataset.n_patients",
        )
    rng = np.random.default_rng(seed)
    shared_factor, first_factor, second_factor, age = rng.standard_normal((4, n_patients))
    background = rng.standard_normal((n_patients, N_BACKGROUND_FACTORS), dtype=np.float32)
    log_hazard = signal * (1.2 * shared_factor + 0.6 * first_factor * second_factor + 0.3 * age)
    event_time = rng.exponential(MEDIAN_DAYS / np.log(2), n_patients) * np.exp(-log_hazard)
    censoring_time = rng.exponential(1, n_patients)
    censoring_time *= np.quantile(event_time / censoring_time, 1 - censoring) * (1 + 1e-9)
    sex = rng.choice(["female", "male"], n_patients).astype(object)
    clinical = build_clinical_frame({"age": np.round(60 + 10 * age), "sex": sex}, n_patients)

    views, names = {}, {}
    for position, (view, feature_count) in enumerate(features.items()):
        values = rng.standard_normal((n_patients, feature_count), dtype=np.float32)
        values += background @ (
            0.3 * rng.standard_normal((N_BACKGROUND_FACTORS, feature_count), dtype=np.float32)
        )
        block_size = max(1, round(PLANTED_FRACTION * feature_count))
        signs = np.resize([1, -1], block_size)
        values[:, :block_size] += np.outer(shared_factor, signs)
        values[:, block_size : 2 * block_size] += (second_factor if position else first_factor)[:, None]
        prefixes = ["planted_up" if sign > 0 else "planted_down" for sign in signs]
        prefixes += ["interacting"] * block_size + ["noise"] * feature_count
        views[view] = values
        names[view] = np.array([f"{prefix}_{index}" for index, prefix in enumerate(prefixes[:feature_count])])

    ids = np.array([f"SIM-{index:06d}" for index in range(n_patients)])
    time = np.ceil(np.minimum(event_time, censoring_time))
    patients = Patients(ids, views, names, clinical, clinical)
    return Study("simulated", patients, Outcomes(time, event_time <= censoring_time, "days"), simulated=True)
