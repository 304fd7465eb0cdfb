"""Evaluate how well a model predicts survival."""

from collections.abc import Mapping
from typing import Any, cast

from mdjl_cli.api.arguments import CohortLike, as_cohort, parse_call_settings
from mdjl_cli.evaluation.results import Run
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.scheduling.queue import SINGLE_JOB_NAME, JobQueue
from mdjl_cli.scheduling.training_job import RunRequest, TrainingJob
from mdjl_cli.scheduling.training_sweep import create_run_request
from mdjl_cli.settings.commands.training import TrainSettings


def evaluate(
    cohort: CohortLike,
    model: Any = "mdjl",
    *,
    tune: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Run:
    """Evaluate a model on held-out patients over repeated splits, as `mdjl train` does.

    Args:
        cohort: from `load` or `Cohort`; or a path or a dataset's name, to load.
        model: a model's name; a dict of its `name` and parameters; one of `mdjl_cli.models`; or any
            estimator with scikit-survival's `fit(X, y)` and `predict(X)`. An object is never modified.
        tune: a hyperparameter grid to cross-validate within each split's training patients, such as
            `{"fusion.K": [5, 10, 20], "model.dropout": [0.2, 0.5]}`. With `tune_trials`, or with Optuna's
            `FloatDistribution` or `IntDistribution` in place of a list, Optuna samples the candidates.
        **settings: those of `mdjl train`. A group takes a name or a dict, as in `splits="loo"`,
            `splits={"n": 5}` or `splits={"kind": "groups", "column": "site"}`. With `output_dir`, the run
            is written there with its report, and resumes from there; without it, nothing is written.

    Returns:
        The run, whose `summary`, `splits` and `predictions` are the tables of a run directory.

    Raises:
        MdjlError: for invalid settings or data.

    Example:
        >>> result = mdjl.evaluate(mdjl.load("simulated"), "ridge_cox", splits={"n": 5})
        >>> result.summary[["c_index_mean", "c_index_low", "c_index_high"]]
    """
    request = create_run_request(parse_call_settings(TrainSettings, model, settings | {"tune": tune}))
    loaded = as_cohort(cohort, settings)
    return run_single_job(request, JobQueue(Frontend(), lambda _: loaded))


def run_single_job(request: RunRequest, queue: JobQueue[Run]) -> Run:
    """Run `request` on an empty `queue`. The output directory is created only after validation."""
    queue.add_requests({SINGLE_JOB_NAME: request})
    queue.raise_failures()
    record = cast(TrainingJob, queue.jobs[SINGLE_JOB_NAME]).record
    queue.run_jobs(
        queue.frontend.resolve_directory(request.settings.output_dir, f"{record.dataset}_{record.model}")
    )
    queue.raise_failures()
    return queue.results[SINGLE_JOB_NAME]
