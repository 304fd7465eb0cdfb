"""Tune hyperparameters on a whole cohort, for `fit` and `validate`."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.compute.workers import run_tasks
from mdjl_cli.evaluation.model_selection.search import Search, create_search
from mdjl_cli.evaluation.model_selection.tuning import TUNING_FOLDS, TuningResult, select_candidate
from mdjl_cli.models.training_set import assign_inner_folds
from mdjl_cli.pipeline.fitting import N_REFITS, derive_split_seed, fit_pipelines, preprocess_training_set
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.pipeline.workload import estimate_workload, needs_worker_processes
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.stats.resampling.concordance import ChanceTest, run_chance_test
from mdjl_cli.stats.risk_calibration import combine_out_of_fold_risks
from mdjl_cli.storage.csv_files import write_csv


@dataclass(frozen=True)
class CohortTuning:
    """The result of tuning on a whole cohort.

    Attributes:
        settings: the settings of the selected candidate.
        table: each candidate's values, `inner_c_index` and `chosen`.
        nested_test: the C-index of the whole procedure, with tuning repeated inside each outer fold.
    """

    settings: Any
    table: pd.DataFrame
    nested_test: ChanceTest

    def correct_bundle(self, bundle: Bundle) -> Bundle:
        """Replace the out-of-fold score, which the selection biased upwards, by the nested one."""
        assert bundle.out_of_fold is not None, "a new fit records its score"
        return replace(bundle, out_of_fold=replace(bundle.out_of_fold, **self.nested_test._asdict()))

    def write_table(self, directory: Path) -> None:
        """Write `tuning.csv`."""
        write_csv(self.table, directory / "tuning.csv")


def tune_on_cohort(settings: MethodSettings, cohort: Cohort, frontend: Frontend) -> CohortTuning | None:
    """Select a candidate on all of `cohort`, and cross-validate that selection; None without `tune`."""
    space = settings.search_space
    if space is None:
        return None
    methods = [PipelineSpec.from_settings(candidate.settings, cohort) for candidate in space.candidates]
    search, seed = create_search(space, cohort), derive_split_seed(settings.seed, 0)
    fold = assign_inner_folds(cohort.outcomes.event, None, N_REFITS, np.random.default_rng([seed, 1]))
    held_out = [fold == index for index in np.unique(fold)]
    tasks = [
        partial(_select_and_predict, methods, search, cohort, mask, seed)
        for mask in (np.zeros(len(cohort), bool), *held_out)
    ]
    n_fits = len(tasks) * TUNING_FOLDS * (space.n_trials or len(methods))
    is_parallel = all(method.device == "cpu" for method in methods) and needs_worker_processes(
        max(estimate_workload(method, len(cohort), n_fits) for method in methods)
    )
    workers = min(
        method.compute_max_workers(
            cohort.patients, len(cohort), TUNING_FOLDS, settings.workers if is_parallel else 1
        )
        for method in methods
    )
    results = {}
    with (
        frontend.track_progress(len(tasks), len(tasks), workers) as advance,
        closing(run_tasks(tasks, workers)) as finished,
    ):
        for index, result in finished:
            if isinstance(result, Exception):
                raise result
            results[index] = result
            advance("Tuned", 1, 1)

    selection = results[0][0]
    candidates = selection.trials or space.candidates
    selected = candidates[selection.chosen]
    table = pd.DataFrame([candidate.swept for candidate in candidates]).assign(
        inner_c_index=selection.scores, chosen=np.arange(len(candidates)) == selection.chosen
    )
    overrides = " ".join(f"{key}={value}" for key, value in selected.swept.items())
    frontend.log_info(f"Selected by cross-validation: {overrides}.")
    frontend.log_notices(selection.notes)
    risk = combine_out_of_fold_risks(held_out, [results[index][1] for index in range(1, len(tasks))])
    return CohortTuning(selected.settings, table, run_chance_test(cohort.outcomes, risk, fold=fold))


def _select_and_predict(
    methods: list[PipelineSpec], search: Search | None, cohort: Cohort, held_out: np.ndarray, seed: int
) -> tuple[TuningResult, np.ndarray]:
    """Tune without the patients in `held_out`; if there are any, also fit and return every patient's risk."""
    patients, outcomes = cohort.patients.take(~held_out), cohort.outcomes.take(~held_out)
    selection = select_candidate(methods, patients, outcomes, None, seed, search)
    if not held_out.any():
        return selection, np.empty(0)
    prepared = preprocess_training_set(selection.method, patients, outcomes, seed)
    (fit,) = fit_pipelines(selection.method, [prepared], calibrate=False)
    return selection, fit.pipeline.predict_risk(cohort.patients)
