"""A helper that fits preprocessing and a model as one pipeline, without calibration."""

from mdjl_cli.cohort import Cohort
from mdjl_cli.pipeline.fitting import fit_pipelines, preprocess_training_set
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.settings.commands.training import MethodSettings


def fit_pipeline(study, name, preprocess=None, **parameters):
    settings = MethodSettings.from_values(
        {"model": {"name": name, **parameters}, "preprocess": preprocess or {}}
    )
    method = PipelineSpec.from_settings(settings, Cohort.from_study(study))
    prepared = preprocess_training_set(method, study.patients, study.outcomes, seed=0)
    return fit_pipelines(method, [prepared], calibrate=False)[0].pipeline
