"""The description of a run and the result of each split. Their field names are keys of the stored format."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdjl_cli.patients import Endpoint, Outcomes
from mdjl_cli.stats.curves import Hazards, PredictedCurves


@dataclass(frozen=True)
class RunRecord:
    """The description of a run.

    Attributes:
        settings: the resolved settings that decide the results; no paths, device or worker count.
        inputs: SHA-256 by input file.
        views: number of features by view, for the views that the model used.
        patients, time, event: the cohort, in the order that a split's rows refer to.
        pooled: true for leave-one-out, where all predictions are scored together and not by split.
        splits_hash: per split, its `hash_split`. Two runs can be paired when these are equal.
        run_id: a hash of the settings, inputs and splits, which is part of the checksum of each split
            file; None where the split files have no checksum.
        flow: the number of patients read, and each exclusion; see `DataCheck.flow`.
        clinical: each patient's value of each covariate; None for a missing value.
        subgroups: likewise, as text, for the columns within whose values the model is also scored.
        split_names: for `splits=groups`, the group that each split tests.
        candidates: for a tuned run, each candidate's value of each swept setting; for an Optuna search,
            a single entry with each setting's range.
        entry, competing, stratum: as in `Outcomes`.
        treatment, treatment_reference: for `treatment=`, each patient's arm or None, and the reference arm.
        batches: for an unstratified run, each patient's label in the columns that look like a batch or site.
    """

    dataset: str
    model: str
    simulated: bool
    settings: dict[str, Any]
    inputs: dict[str, str]
    versions: dict[str, str]
    notices: list[str]
    views: dict[str, int]
    covariates: list[str]
    time_unit: str | None
    pooled: bool
    splits_hash: list[str]
    patients: list[str]
    time: list[float]
    event: list[bool]
    run_id: str | None
    endpoint: Endpoint = field(default_factory=Endpoint)
    flow: list[tuple[str, int]] = field(default_factory=list)
    clinical: dict[str, list[Any]] = field(default_factory=dict)
    subgroups: dict[str, list[str | None]] = field(default_factory=dict)
    split_names: list[str] = field(default_factory=list)
    candidates: list[dict[str, str]] = field(default_factory=list)
    entry: list[float] | None = None
    competing: list[bool] | None = None
    stratum: list[str] | None = None
    treatment: list[str | None] | None = None
    treatment_reference: str | None = None
    batches: dict[str, list[str | None]] = field(default_factory=dict)

    def get_candidates(self, result: SplitResult) -> list[dict[str, str]]:
        """Return the swept values of the candidates that the split of `result` chose from."""
        return self.candidates if result.trials is None else [json.loads(trial) for trial in result.trials]

    @property
    def n_splits(self) -> int:
        """The number of splits of the finished run."""
        return len(self.splits_hash)

    @property
    def outcomes(self) -> Outcomes:
        """The cohort's outcomes, as arrays."""
        return Outcomes(
            np.array(self.time, float),
            np.array(self.event, bool),
            self.time_unit,
            self.endpoint,
            entry=None if self.entry is None else np.array(self.entry, float),
            competing=None if self.competing is None else np.array(self.competing, bool),
            stratum=None if self.stratum is None else np.array(self.stratum, str),
        )

    @property
    def times(self) -> list[float]:
        """The distinct values of the `times` setting, in ascending order."""
        return sorted(set(map(float, self.settings.get("times") or [])))


@dataclass(frozen=True)
class SplitResult:
    """One fitted model's predictions for one split's test patients, without their outcomes.

    Attributes:
        train, test: rows of the cohort. `train` includes any validation patients.
        risk: per test patient; higher is worse.
        cutoff: the risk above which the model alone classifies a patient as high-risk: 0 for a classifier,
            else the median risk of its training patients; NaN unless the run is pooled or calibrated.
        seconds: training time, tuning included; divided equally among splits that trained in one batch.
        horizon: the time at which a classifier's labels were defined; None for other models.
        training_risk: per training patient; only in a pooled run, to put its folds on a common scale. If it
            is None there, `risk` is already on a common scale.
        clinical_risk, clinical_training_risk: those of the covariate-only Cox model, if any.
        log_hazard, baseline_time, baseline_hazard, baseline_index: where calibrated, the event's `Hazards`.
        competing_log_hazard, competing_time, competing_hazard: likewise those of the competing event.
        tertile_cutoffs: for `risk_groups=3`, the two cutoffs from the training patients' risks.
        loss_phases, loss_history: a network's phase names, and its (phases, epochs) training loss, which
            is NaN after the end of a phase.
        epoch_risks: (observed epochs, test patients), the last epoch among them; only for the audit.
        raw_graph, learned_graph: fused similarity of the `train` patients, from raw and from learned
            features; only for split 0 of an audited graph model.
        inner_scores, chosen: for a tuned run, each candidate's C-index within the training patients, and
            the index of the one that was fitted.
        trials: for an Optuna search, the swept values of each sampled candidate, as JSON strings.
        permuted_rows, permuted_high: (permutations, test patients); the cohort row whose outcome each test
            patient had in a permutation, and whether the refitted model put the patient at high risk.
        subset_sizes, subset_risks: for the learning curve, the size of each subset of `train`, and the
            (subsets, test patients) risks of the model fitted to it; NaN where that fit failed.
        sources: per external source of prior information, its estimated contribution.
        notes: warnings from the fit, such as a dropped tuning candidate.
    """

    split: int
    train: np.ndarray
    test: np.ndarray
    risk: np.ndarray
    cutoff: float
    seconds: float
    device: str = "cpu"
    horizon: float | None = None
    training_risk: np.ndarray | None = None
    clinical_risk: np.ndarray | None = None
    clinical_training_risk: np.ndarray | None = None
    log_hazard: np.ndarray | None = None
    baseline_time: np.ndarray | None = None
    baseline_hazard: np.ndarray | None = None
    baseline_index: np.ndarray | None = None
    competing_log_hazard: np.ndarray | None = None
    competing_time: np.ndarray | None = None
    competing_hazard: np.ndarray | None = None
    tertile_cutoffs: np.ndarray | None = None
    loss_phases: np.ndarray | None = None
    loss_history: np.ndarray | None = None
    epoch_risks: np.ndarray | None = None
    raw_graph: np.ndarray | None = None
    learned_graph: np.ndarray | None = None
    inner_scores: np.ndarray | None = None
    chosen: int | None = None
    trials: np.ndarray | None = None
    permuted_rows: np.ndarray | None = None
    permuted_high: np.ndarray | None = None
    subset_sizes: np.ndarray | None = None
    subset_risks: np.ndarray | None = None
    sources: list[dict[str, Any]] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def curves(self) -> PredictedCurves:
        """The test patients' curves, of a calibrated split."""
        assert self.log_hazard is not None
        assert self.baseline_time is not None and self.baseline_hazard is not None
        event = Hazards(self.log_hazard, self.baseline_time, self.baseline_hazard, self.baseline_index)
        if self.competing_log_hazard is None:
            return PredictedCurves(event)
        assert self.competing_time is not None and self.competing_hazard is not None
        return PredictedCurves(
            event,
            Hazards(
                self.competing_log_hazard, self.competing_time, self.competing_hazard, self.baseline_index
            ),
        )


def flatten_curves(curves: PredictedCurves) -> dict[str, np.ndarray | None]:
    """Return the `SplitResult` fields that store `curves`."""
    names = "log_hazard", "baseline_time", "baseline_hazard", "baseline_index"
    competing_names = "competing_log_hazard", "competing_time", "competing_hazard"
    return dict(zip(names, curves.event, strict=True)) | dict(
        zip(competing_names, curves.competing or (), strict=False)
    )


def flatten_history(history: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the `SplitResult` fields that store a network's losses by phase; none if `history` is empty."""
    if not history:
        return {}
    losses = np.full((len(history), max(map(len, history.values()))), np.nan, np.float32)
    for row, values in zip(losses, history.values(), strict=True):
        row[: len(values)] = values
    return {"loss_phases": np.array(list(history)), "loss_history": losses}


def hash_split(
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray],
    train: np.ndarray,
    test: np.ndarray,
    validation: np.ndarray,
) -> str:
    """Hash a split's training and test rows of the cohort's IDs, times and events; stable across releases."""
    sides = [tuple(column[rows].tolist() for column in outcomes) for rows in (train, test)]
    return hashlib.sha256(repr((sides, validation.tolist())).encode()).hexdigest()[:16]


def hash_splits(split_digests: list[str]) -> str:
    """Combine the hashes of a run's splits into one; stable across releases."""
    return hashlib.sha256(repr(split_digests).encode()).hexdigest()
