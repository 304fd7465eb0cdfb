"""Helpers that build named models and small training sets."""

from dataclasses import replace

import numpy as np

from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.factory import build_named_model
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.preprocessing import PreprocessSettings
from mdjl_cli.settings.presets import list_presets, load_preset

create_model = build_named_model

MODELS = list_presets("model")
FEATURE_COUNTS = {"mrna": 60, "methylation": 30, "mirna": 20}


def get_small_parameters(name):
    """Return the parameters that shrink the encoders of MDJL and its ablations."""
    return {"encoder": [64, 32]} if load_preset("model", name).get("estimator", name) == "mdjl" else {}


def create_fast_model(name, epochs, **parameters):
    """Build the model `name`; a network trains for at most `epochs` epochs."""
    unfitted = create_model(name, **get_small_parameters(name) | parameters)
    return unfitted.set_params(max_epochs=epochs) if unfitted.is_network else unfitted


def create_preprocessor(study, **settings):
    return Preprocessor.from_settings(PreprocessSettings.from_values(settings), list(study.patients.views))


def simulate_training_set(n=50, widths=FEATURE_COUNTS, seed=0):
    study = simulate(n, widths, seed=seed)
    inputs = create_preprocessor(study).fit_transform(study.patients)
    return TrainingSet(inputs, study.outcomes, seed)


def with_outcomes(training, **changes):
    return replace(training, outcomes=replace(training.outcomes, **changes))


def fit_model(unfitted, training):
    return unfitted.fit_many([training])[0]


def has_equal_risks(first, second, inputs):
    return np.array_equal(first.predict(inputs), second.predict(inputs))
