"""The worker task: fit a pipeline on each split's training patients and score its test patients."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdjl_cli.evaluation.model_selection.search import Search
from mdjl_cli.evaluation.model_selection.splits import Split
from mdjl_cli.evaluation.model_selection.tuning import select_candidate
from mdjl_cli.evaluation.records import SplitResult, flatten_curves, flatten_history
from mdjl_cli.models.base import Model, get_external_sources
from mdjl_cli.models.classifier import Classifier
from mdjl_cli.models.linear.cox import ClinicalCox
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.pipeline.fitting import (
    FitResult,
    PreprocessedTrainingSet,
    derive_split_seed,
    fit_pipelines,
    preprocess_training_set,
)
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.preprocessing.inputs import Inputs

MAX_CACHE_BYTES = 256e6

# This process's cache of preprocessed splits, by `SplitTask.shared_key` and split.
prepared_splits: dict[tuple[str, int], PreprocessedTrainingSet] = {}


class EpochRiskRecorder:
    """An epoch observer that records the test patients' risks, and the time spent predicting them."""

    def __init__(self, test_inputs: list[Inputs]) -> None:
        self._test_inputs = test_inputs
        self.risks: list[dict[int, np.ndarray]] = [{} for _ in test_inputs]
        self.seconds = 0.0

    def __call__(self, index: int, epoch: int, model: Model) -> None:
        start = time.perf_counter()
        self.risks[index][epoch] = model.predict(self._test_inputs[index])
        self.seconds += time.perf_counter() - start


@dataclass(frozen=True)
class SplitTask:
    """A task that returns one `SplitResult` per split.

    Attributes:
        patients, outcomes: the whole cohort.
        candidates: one pipeline, or several to select from by inner cross-validation.
        seed: the run's `seed` setting.
        pooled: also store the training risks, which standardize out-of-fold risks across folds.
        calibrate: also estimate survival curves.
        audit: also store a network's test risks per epoch, and split 0's graphs.
        shared_key: the cache key of tasks with identical preprocessed splits; None disables caching.
        search: samples the candidates in each split, instead of the grid in `candidates`.
        fits_baseline: also fit the covariate-only Cox model, if there are covariates.
        risk_groups: with 3, also store the tertiles of the training risks.
        preprocessed: retains the preprocessed splits by index, for refits to other `outcomes`.
    """

    patients: Patients
    outcomes: Outcomes
    splits: Sequence[Split]
    candidates: Sequence[PipelineSpec]
    seed: int
    pooled: bool = False
    calibrate: bool = False
    audit: bool = False
    shared_key: str | None = None
    search: Search | None = None
    fits_baseline: bool = True
    risk_groups: int = 2
    preprocessed: dict[int, PreprocessedTrainingSet] | None = None

    def __call__(self) -> list[SplitResult]:
        if len(self.candidates) == 1:
            return self._fit_splits(self.candidates[0], self.splits)
        return [self._tune_and_fit(split) for split in self.splits]

    def _take_training_data(self, split: Split) -> tuple[Patients, Outcomes]:
        """Return the split's training data. This task never reads a test patient's outcome."""
        return self.patients.take(split.train), self.outcomes.take(split.train)

    def _tune_and_fit(self, split: Split) -> SplitResult:
        start = time.perf_counter()
        seed = derive_split_seed(self.seed, split.index)
        training_data = self._take_training_data(split)
        selection = select_candidate(self.candidates, *training_data, split.groups, seed, self.search)
        tuning_seconds = time.perf_counter() - start
        (result,) = self._fit_splits(selection.method, [split])
        return replace(
            result,
            inner_scores=selection.scores,
            chosen=selection.chosen,
            trials=selection.serialize_trials(),
            seconds=result.seconds + tuning_seconds,
            notes=[*selection.notes, *result.notes],
        )

    def _fit_splits(self, method: PipelineSpec, splits: Sequence[Split]) -> list[SplitResult]:
        prepared = [self._get_training_set(method, split) for split in splits]
        audit = None
        if self.audit and method.model.is_network:
            pairs = zip(prepared, splits, strict=True)
            audit = EpochRiskRecorder(
                [item.preprocessor.transform(self.patients.take(split.test)) for item, split in pairs]
            )
        cutoff = self.pooled or self.risk_groups == 3
        fits = fit_pipelines(method, prepared, calibrate=self.calibrate, cutoff=cutoff, observer=audit)
        results = []
        for index, (split, fit) in enumerate(zip(splits, fits, strict=True)):
            result = self._build_result(split, prepared[index], fit, method.device)
            if audit:
                result = replace(
                    result,
                    epoch_risks=np.stack([*audit.risks[index].values(), result.risk]),
                    seconds=result.seconds - audit.seconds / len(splits),
                    **fit.pipeline.model.compute_graphs(prepared[index].training) if split.index == 0 else {},  # type: ignore[arg-type]
                )
            results.append(result)
        return results

    def _get_training_set(self, method: PipelineSpec, split: Split) -> PreprocessedTrainingSet:
        """Preprocess `split`, or reuse the result of an earlier fit: no outcome enters preprocessing."""
        if self.preprocessed is None or len(self.candidates) > 1:
            return self._preprocess_split(method, split)
        if split.index not in self.preprocessed:
            self.preprocessed[split.index] = self._preprocess_split(method, split)
        preprocessor, training = self.preprocessed[split.index]
        outcomes = self.outcomes.take(split.train)
        return PreprocessedTrainingSet(preprocessor, replace(training, outcomes=outcomes))

    def _preprocess_split(self, method: PipelineSpec, split: Split) -> PreprocessedTrainingSet:
        key = (self.shared_key or "", split.index)
        if key in prepared_splits:
            return prepared_splits[key]
        seed = derive_split_seed(self.seed, split.index)
        prepared = preprocess_training_set(
            method, *self._take_training_data(split), seed, split.validation, split.groups
        )
        if self.shared_key:
            _cache_split(key, prepared)
        return prepared

    def _build_result(
        self, split: Split, prepared: PreprocessedTrainingSet, fit: FitResult, device: str
    ) -> SplitResult:
        pipeline, test = fit.pipeline, self.patients.take(split.test)
        risk = pipeline.predict_risk(test)
        optional: dict[str, Any] = {}
        if isinstance(pipeline.model, Classifier):
            optional["horizon"] = pipeline.model.horizon_
        optional["sources"] = get_external_sources(pipeline.model) or None
        if self.pooled and fit.training_outputs:
            optional["training_risk"] = fit.training_outputs.risk
        if self.fits_baseline and prepared.training.inputs.covariate_names:
            optional |= self._predict_clinical_risks(prepared, pipeline.preprocessor.transform(test))
        if pipeline.calibration:
            stratum = None if self.outcomes.stratum is None else self.outcomes.stratum[split.test]
            optional |= flatten_curves(pipeline.predict_curves(test, risk, stratum))
        if self.risk_groups == 3:
            optional["tertile_cutoffs"] = pipeline.tertile_cutoffs
        if pipeline.model.is_network:
            optional |= flatten_history(pipeline.model.get_loss_history())
        notes = [*prepared.preprocessor.format_notices(), *pipeline.model.notes_]
        partition = split.index, split.train, split.test
        return SplitResult(*partition, risk, pipeline.cutoff, fit.seconds, device, notes=notes, **optional)

    def _predict_clinical_risks(
        self, prepared: PreprocessedTrainingSet, test: Inputs
    ) -> dict[str, np.ndarray]:
        (model,) = ClinicalCox().fit_many([prepared.training])
        risks = {"clinical_risk": model.predict(test)}
        if self.pooled:
            risks["clinical_training_risk"] = model.predict(prepared.training.inputs)
        return risks


def _cache_split(key: tuple[str, int], prepared: PreprocessedTrainingSet) -> None:
    """Cache `prepared`, for one `shared_key` at a time and within `MAX_CACHE_BYTES`."""
    if any(cached_key != key[0] for cached_key, _ in prepared_splits):
        prepared_splits.clear()
    size = sum(values.nbytes for values in prepared.training.inputs.views.values())
    if (len(prepared_splits) + 1) * size <= MAX_CACHE_BYTES:
        prepared_splits[key] = prepared
