"""Fit pipelines, with the same code for a split, an inner fold, a bundle and a validation."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdjl_cli.compute.workers import call_capturing_error
from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import EpochCallback, Model, ModelOutputs, SharedRefitModel
from mdjl_cli.models.classifier import Classifier
from mdjl_cli.models.ensemble.leakage import PriorLeakageError
from mdjl_cli.models.training_set import N_REFITS, TrainingSet
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.pipeline.fitted import Pipeline, require_finite
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.stats.groups import compute_stored_cutoff, compute_tertile_cutoffs
from mdjl_cli.stats.risk_calibration import Calibration, combine_out_of_fold_risks

# Runs tasks, perhaps in parallel, and returns each one's result or error in order.
TaskRunner = Callable[[Sequence[Callable[[], Any]]], list[Any]]


def derive_split_seed(seed: int, split: int) -> int:
    """Derive the seed of one split's random stream. A fit on a whole cohort uses split 0's."""
    return int(np.random.SeedSequence([seed, split]).generate_state(1)[0])


class PreprocessedTrainingSet(NamedTuple):
    """A preprocessed training set, with the preprocessor fitted to it."""

    preprocessor: Preprocessor
    training: TrainingSet


def preprocess_training_set(
    method: PipelineSpec,
    patients: Patients,
    outcomes: Outcomes,
    seed: int,
    validation: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> PreprocessedTrainingSet:
    """Fit the preprocessor of `method` to `patients`. The other arguments go to `TrainingSet`."""
    preprocessor = copy.deepcopy(method.preprocessor)
    inputs = preprocessor.fit_transform(patients)
    return PreprocessedTrainingSet(preprocessor, TrainingSet(inputs, outcomes, seed, validation, groups))


@dataclass(frozen=True)
class FitResult:
    """A fitted pipeline, with the model outputs computed for its training patients.

    Attributes:
        seconds: training time without the refits, divided equally among models trained in one stack.
        training_outputs: the final model's outputs for its training patients; None if they were not required.
        held_out: per refit, the mask of held-out training patients; empty without calibration.
        refits: each refit's outputs for all training patients.
    """

    pipeline: Pipeline
    seconds: float
    training_outputs: ModelOutputs | None
    held_out: list[np.ndarray]
    refits: list[ModelOutputs]


def count_fits(model: Model, calibrate: bool) -> int:
    """Return the number of tasks that `fit_pipelines` passes to `run`."""
    return 1 + N_REFITS if calibrate and not isinstance(model, SharedRefitModel) else 1


def _run_sequentially(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    results = []
    for task in tasks:
        results.append(call_capturing_error(task))
        if isinstance(results[-1], Exception):
            break
    return results


def fit_pipelines(
    method: PipelineSpec,
    prepared: Sequence[PreprocessedTrainingSet],
    *,
    calibrate: bool,
    cutoff: bool = False,
    explain: bool = False,
    observer: EpochCallback | None = None,
    run: TaskRunner = _run_sequentially,
) -> list[FitResult]:
    """Fit `method` to each `prepared` training set; networks train them as one stack.

    Args:
        calibrate: also refit with each of five folds held out, and estimate survival curves from the
            refits. If a refit fails, the pipeline has no calibration, and the model's `notes_` state why.
        cutoff: score the training patients for a cut-off even without `calibrate`. It is optional because
            it costs a graph model a second fusion.
        explain: also compute feature effects and permutation importance.
        observer: called after each training epoch of a network.
        run: executes the tasks of the fit and the refits.
    """
    training_sets = [item.training for item in prepared]
    held_out = [training.create_refit_masks() if calibrate else [] for training in training_sets]
    explain = explain and method.model.is_explainable
    if calibrate and isinstance(method.model, SharedRefitModel):
        (shared,) = run([_SharedFitTask(method.model, training_sets, held_out, explain)])
        models, seconds, full_outputs, refits = _unwrap_result(shared)
    else:
        tasks = [_FitTask(method, training_sets, None, calibrate or cutoff or explain, explain, observer)]
        for fold in range(max(map(len, held_out))):
            masks = [fold_masks[fold] if fold < len(fold_masks) else None for fold_masks in held_out]
            tasks.append(_FitTask(method, training_sets, masks, True, explain, None))
        full_result, *refit_results = run(tasks)
        models, seconds, full_outputs = _unwrap_result(full_result)
        refits = _group_refit_outputs(refit_results, models)
    return [
        _assemble_fit(*parts, seconds)
        for parts in zip(prepared, models, full_outputs, held_out, refits, strict=True)
    ]


def _draw_permutation(training: TrainingSet, explain: bool) -> np.ndarray | None:
    return np.random.default_rng(training.seed).permutation(len(training.outcomes)) if explain else None


@dataclass(frozen=True)
class _FitTask:
    """A task that fits each training set, in full or without its `held_out` rows. A None mask skips it."""

    method: PipelineSpec
    training_sets: list[TrainingSet]
    held_out: list[np.ndarray | None] | None
    assess: bool
    explain: bool
    observer: EpochCallback | None

    def __call__(self) -> tuple[list[Model], float, list[ModelOutputs | None]]:
        """Return the models (of full fits only), the seconds per fit, and the outputs per training set."""
        parts = dict(enumerate(self.training_sets))
        if self.held_out is not None:
            parts = {i: parts[i].take(~mask) for i, mask in enumerate(self.held_out) if mask is not None}
        self.method.model.load_libraries()
        start = time.perf_counter()
        models = self.method.model.fit_many(list(parts.values()), self.method.device, self.observer)
        seconds = (time.perf_counter() - start) / len(models)
        outputs: list[ModelOutputs | None] = [None] * len(self.training_sets)
        for index, model in zip(parts, models, strict=True) if self.assess else ():
            training = self.training_sets[index]
            output = model.compute_outputs(training.inputs, _draw_permutation(training, self.explain))
            require_finite(output.risk)
            outputs[index] = output
        return models if self.held_out is None else [], seconds, outputs


@dataclass(frozen=True)
class _SharedFitTask:
    """A task that fits each training set and its refits with shared computation."""

    model: SharedRefitModel
    training_sets: list[TrainingSet]
    held_out: list[list[np.ndarray]]
    explain: bool

    def __call__(self) -> tuple[list[Model], float, list[ModelOutputs], list[list[ModelOutputs]]]:
        models: list[Model] = []
        full_outputs, refits = [], []
        start = time.perf_counter()
        for training, masks in zip(self.training_sets, self.held_out, strict=True):
            model, (whole, *refit_outputs) = self.model.fit_with_refits(
                training, masks, _draw_permutation(training, self.explain)
            )
            require_finite(whole.risk)
            models.append(model)
            full_outputs.append(whole)
            refits.append(refit_outputs)
        return models, (time.perf_counter() - start) / len(models), full_outputs, refits


def _unwrap_result(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


def _group_refit_outputs(refit_results: list[Any], models: list[Model]) -> list[list[ModelOutputs]]:
    refits: list[list[ModelOutputs]] = [[] for _ in models]
    for result in refit_results:
        if isinstance(result, MdjlError) and not isinstance(result, PriorLeakageError):
            for model in models:
                model.notes_.append(f"No survival curves: a refit without one fold failed. {result}")
            return [[] for _ in models]
        *_, outputs = _unwrap_result(result)
        for training_refits, output in zip(refits, outputs, strict=True):
            if output is not None:
                training_refits.append(output)
    return refits


def _assemble_fit(
    prepared: PreprocessedTrainingSet,
    model: Model,
    whole: ModelOutputs | None,
    held_out: list[np.ndarray],
    refits: list[ModelOutputs],
    seconds: float,
) -> FitResult:
    preprocessor, training = prepared
    if _count_features(model.features_) < _count_features(training.inputs.features):
        preprocessor = preprocessor.restrict_features(model.features_)
    calibration = None
    if whole is not None and refits:
        out_of_fold = combine_out_of_fold_risks(held_out, [refit.risk for refit in refits])
        calibration = Calibration.fit(whole.risk, out_of_fold, training.outcomes, training.inputs.covariates)
    tertile_cutoffs = None if whole is None else compute_tertile_cutoffs(whole.risk)
    pipeline = Pipeline(preprocessor, model, _compute_cutoff(model, whole), calibration, tertile_cutoffs)
    return FitResult(pipeline, seconds, whole, held_out if refits else [], refits)


def _count_features(features: dict[str, np.ndarray]) -> int:
    return sum(len(names) for names in features.values())


def _compute_cutoff(model: Model, whole: ModelOutputs | None) -> float:
    if isinstance(model, Classifier):
        return 0.0  # its risk is positive if it predicts the event before its horizon
    return np.nan if whole is None else compute_stored_cutoff(whole.risk)
