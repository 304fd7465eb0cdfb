"""The registry of the metrics that a run reports."""

from dataclasses import dataclass

AUDIT_COLUMN = "audit_only_gain_from_peeking_at_test"
SUMMARY_PARTS = ("mean", "sd", "low", "high")


@dataclass(frozen=True)
class Metric:
    """A metric with a column in `splits.csv`, and one for each of `SUMMARY_PARTS` in `summary.csv`.

    Attributes:
        title: its name in reports and figures.
        short_title: its column in the terminal's closing table, or None where that table omits it.
        range: its minimum and maximum, to which intervals are clipped.
        optional: true if only some runs have it, such as classifiers or runs with covariates.
        compared: true if a comparison of runs lists it beside Harrell's C.
    """

    title: str
    short_title: str | None = None
    range: tuple[float, float] = (0.0, 1.0)
    optional: bool = True
    compared: bool = False

    @property
    def difference_range(self) -> tuple[float, float]:
        """The range of the difference between two runs."""
        lower, upper = self.range
        return lower - upper, upper - lower


METRICS: dict[str, Metric] = {
    "c_index": Metric("Harrell's C-index", "C-index", optional=False),
    "uno_c": Metric("Uno's C-index", optional=False, compared=True),
    "time_auc": Metric("Time-dependent AUC", optional=False, compared=True),
    "brier": Metric("Integrated Brier score", compared=True),
    "brier_km": Metric("Integrated Brier score of Kaplan-Meier", compared=True),
    "accuracy": Metric("Accuracy", "Accuracy", compared=True),
    "balanced_accuracy": Metric("Balanced accuracy"),
    "auc": Metric("AUC at the horizon"),
    "majority_rate": Metric("Majority-class rate", "Majority", compared=True),
    "clinical_c_index": Metric("Harrell's C-index of the covariates alone", "Clinical C"),
    "omics_gain": Metric("C-index that the omics add", "Omics add", range=(-1.0, 1.0), compared=True),
    AUDIT_COLUMN: Metric("Audit only, not a result: gain from peeking at the test set"),
}
