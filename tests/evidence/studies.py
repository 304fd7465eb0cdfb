"""Simulated cohorts of one disease, and priors computed from them."""

import numpy as np
import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.evidence import load_evidence
from mdjl_cli.models.ensemble.model import Ensemble
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.settings.data import DataSettings
from mdjl_cli.settings.evidence import EvidenceSettings
from tests.models.helpers import create_preprocessor, fit_model

GENES = [f"G{number}" for number in range(400)]
LOADINGS = np.random.default_rng(99).standard_normal((12, len(GENES))) / 3


def simulate_tables(n, seed, effect=0.7, prefix=None):
    """Simulate values from twelve latent factors, and times that depend on the first factor."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n, len(LOADINGS)))
    ids = [f"{prefix or f'S{seed}P'}{number:04d}" for number in range(n)]
    values = pd.DataFrame(factors @ LOADINGS + rng.standard_normal((n, len(GENES))), ids, GENES)
    time = pd.Series(rng.exponential(500 * np.exp(-effect * factors[:, 0])), ids)
    return values, time


def as_cohort(values, time, name="target", **other_views):
    event = pd.Series(np.arange(len(time)) % 5 > 0, time.index)
    return Cohort({"mrna": values, **other_views}, time, event, name=name)


def simulate_cohort(n, seed, name="target", **options):
    return as_cohort(*simulate_tables(n, seed, **options), name=name)


def compute_z_scores(study):
    """Compute each gene's z-score of association with a short follow-up time."""
    return study.views["mrna"].corrwith(-study.time.rank()) * np.sqrt(len(study))


def load_test_evidence(target, data_dir=None, **settings):
    return load_evidence(
        EvidenceSettings.from_values(settings), target, DataSettings.from_values({"data_dir": data_dir})
    )


def build_training_set(target):
    inputs = create_preprocessor(target.study).fit_transform(target.patients)
    return TrainingSet(inputs, target.outcomes, seed=0)


def fit_ensemble(target, evidence, rows=slice(None)):
    return fit_model(Ensemble(evidence=evidence), build_training_set(target).take(rows))
