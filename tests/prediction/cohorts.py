"""Small simulated cohorts, in the input formats of the API."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.io.sources.simulation import simulate
from tests.models.helpers import FEATURE_COUNTS, MODELS, get_small_parameters

STUDY = simulate(260, FEATURE_COUNTS)
TRAINING, NEW = STUDY.take(np.arange(160)), STUDY.take(np.arange(160, 260))
REQUIRED_PARAMETERS = {"score": {"weights": {"noise_59": 1.0, "noise_50": -0.5}}}
STORABLE = {
    name: {"name": name, **get_small_parameters(name), **REQUIRED_PARAMETERS.get(name, {})} for name in MODELS
}


def build_cohort(study, **outcome_changes):
    return Cohort.from_study(replace(study, outcomes=replace(study.outcomes, **outcome_changes)))


def replace_patients(study, **changes):
    return replace(study, patients=replace(study.patients, **changes))


def drop_covariates(study):
    return replace_patients(study, clinical=study.patients.clinical[[]])


def to_frames(study):
    patients = study.patients
    tables = {
        view: pd.DataFrame(values, patients.ids, patients.features[view], copy=True)
        for view, values in patients.views.items()
    }
    return tables | {"clinical": patients.clinical.set_axis(patients.ids).copy()}


def permute_outcomes(study, seed):
    order = np.random.default_rng(seed).permutation(len(study.patients))
    return replace(study, outcomes=study.outcomes.take(order))


def build_mutation_study(study, seed=0):
    """Replace the views by 300 genes: 10 frequent ones, of which the first is prognostic, and rare ones."""
    rng, size = np.random.default_rng(seed), len(study.patients)
    calls = rng.random((size, 300)) < np.r_[np.full(10, 0.25), np.full(290, 0.012)]
    calls[:, 0] = (study.outcomes.time < np.median(study.outcomes.time)) & (rng.random(size) < 0.7)
    names = np.array([f"gene_{index}" for index in range(300)])
    return replace_patients(
        study, views={"mutations": calls.astype(np.float32)}, features={"mutations": names}
    )
