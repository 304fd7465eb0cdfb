"""The base class of the DBN paper's classifiers: horizon labels, a validation set and mRMR selection."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Model
from mdjl_cli.models.mrmr import compute_median_event_time, select_features
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.settings.schema import Count, NonNegative
from mdjl_cli.stats.folds import draw_stratified_sample
from mdjl_cli.stats.labels import DIED, SURVIVED, UNLABELLED, make_horizon_labels

MIN_CLASS_SIZE = 3
VALIDATION_FRACTION = 0.15


class Labels(NamedTuple):
    """The class labels of n training patients, and their split into fitting and validation sets.

    Attributes:
        label: (n,) 1 for an event before the horizon, 0 for follow-up that reaches it, -1 for neither.
        fitting: (n,) mask of the labelled patients on which the classifier is fitted.
        validation: (n,) mask of the other labelled patients, used for hyperparameter tuning.
    """

    label: np.ndarray
    fitting: np.ndarray
    validation: np.ndarray


@dataclass(kw_only=True, eq=False)
class Classifier(Model):
    """A binary classifier of an event before a time horizon. A positive risk predicts the event.

    Args:
        horizon: the time horizon, in the cohort's time unit. None uses the median training event time.
        features: the number of features that mRMR selects per view.
        mirna_features: the same number for a view whose name contains mirna.

    Attributes:
        horizon_: the effective horizon.
        selected_: per view, the column indices that mRMR selected, in selection order.
    """

    horizon: NonNegative | None = None
    features: Count = 50
    mirna_features: Count = 20

    horizon_: float = field(init=False, repr=False)
    selected_: dict[str, np.ndarray] = field(init=False, repr=False)

    def get_unsupported_designs(self) -> list[str]:
        """Return every design: horizon labels have no risk sets, strata or competing causes."""
        return ["entry", "stratum", "competing"]

    def label_and_select(self, training: TrainingSet) -> Labels:
        """Label the patients, and set `horizon_` and `selected_`.

        Validation patients are excluded from feature selection.
        """
        self.horizon_ = compute_median_event_time(training) if self.horizon is None else float(self.horizon)
        label = make_horizon_labels(training.outcomes, self.horizon_)
        _require_both_classes(label, self.horizon_, training)
        validation = _select_validation_mask(label, training)
        fitting = (label != UNLABELLED) & ~validation
        feature_counts = {
            view: self.mirna_features if "mirna" in view.lower() else self.features
            for view in training.inputs.views
        }
        self.selected_ = select_features(training, feature_counts, np.where(fitting, label, UNLABELLED))
        return Labels(label, fitting, validation)


def _require_both_classes(label: np.ndarray, horizon: float, training: TrainingSet) -> None:
    event_count, survivor_count, unlabelled_count = (
        np.count_nonzero(label == code) for code in (DIED, SURVIVED, UNLABELLED)
    )
    if min(event_count, survivor_count) < MIN_CLASS_SIZE:
        event_times = training.outcomes.time[training.outcomes.event]
        raise MdjlError(
            f"At a horizon of {horizon:g}, {event_count} training patients had the event, {survivor_count} "
            f"did not and {unlabelled_count} are unlabelled; each class needs {MIN_CLASS_SIZE}. Set "
            "model.horizon, in the cohort's time unit: training events lie "
            f"between {event_times.min():g} and {event_times.max():g}."
        )


def _select_validation_mask(label: np.ndarray, training: TrainingSet) -> np.ndarray:
    """Return the protocol's validation mask, or a stratified sample if that is unusable.

    The mask is unusable if it has no labelled patient or leaves only one class for fitting.
    """
    is_labelled = label != UNLABELLED
    validation = is_labelled & (False if training.validation is None else training.validation)
    if not validation.any() or len(np.unique(label[is_labelled & ~validation])) < 2:
        validation_size = max(2, round(VALIDATION_FRACTION * is_labelled.sum()))
        validation[is_labelled] = draw_stratified_sample(
            label[is_labelled], validation_size, np.random.default_rng(training.seed)
        )
    return validation
