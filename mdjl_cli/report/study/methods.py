"""Generate the methods sentences on preprocessing, model, external evidence and software."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdjl_cli.formatting import format_count, format_list
from mdjl_cli.report.presentation import format_labels, get_label
from mdjl_cli.report.study.model_descriptions import (
    describe_hyperparameters,
    describe_model,
    is_custom_estimator,
)
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.settings.evidence import TABLE_NAME
from mdjl_cli.settings.overrides import with_setting

StoredSettings = Mapping[str, Any]
LOG_CPM, LOG = "normalised per patient and transformed to log2(1 + CPM)", "transformed to log2(1 + x)"
# Stored runs record a detected scale only as a notice in `SplitResult.notes`, so these prefixes are
# part of the run format.
SCALE_NOTICE_PREFIXES = {LOG_CPM: "View {} holds counts", LOG: "View {} holds skewed"}
PAN_CANCER = "the pan-cancer survival z-scores of OncoLnc (Anaya, 2016)"
LIBRARY_NAMES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy"}


@dataclass(frozen=True)
class MethodsDescriber:
    """Describes a pipeline in prose. For a tuned run, it states only what holds for every candidate.

    Attributes:
        settings: the result-affecting settings, as in `RunRecord.settings`.
        views: the number of input features per view.
        covariates: the names of the covariates.
        axis: the cohort's time unit and endpoint.
        notices: the notices of each fit, including those of its preprocessor.
    """

    settings: StoredSettings
    views: Mapping[str, int]
    covariates: Sequence[str]
    axis: TimeAxis
    notices: Sequence[Sequence[str]] = ()

    @property
    def candidates(self) -> list[StoredSettings]:
        """The complete settings of each hyperparameter candidate; a single entry if untuned."""
        candidates = []
        for overrides in self.settings.get("tune") or [{}]:
            settings = self.settings
            for key, value in overrides.items():
                settings = with_setting(settings, key, value)
            candidates.append(settings)
        return candidates

    @property
    def is_fixed_score(self) -> bool:
        """Whether the risk is a precomputed score, which is not fitted to any outcome."""
        return len(self.candidates) == 1 and self.settings["model"].get("estimator") == "score"

    def describe_method(self) -> list[str]:
        """Return sentences on the inputs, preprocessing, model and external evidence, in that order."""
        phrases = list(dict.fromkeys(describe_model(candidate["model"]) for candidate in self.candidates))
        if len(phrases) == 1:
            model = f"The model was {phrases[0]}."
        else:
            model = f"The candidate models were: {'; '.join(phrases)}."
        preprocessing_sentences = [
            list(self._describe_preprocessing(candidate)) for candidate in self.candidates
        ]
        model_sentences = [
            [*describe_hyperparameters(candidate["model"], self.axis), *_describe_evidence(candidate)]
            for candidate in self.candidates
        ]
        return [
            *self._describe_inputs(),
            *_find_common_sentences(preprocessing_sentences),
            model,
            *_find_common_sentences(model_sentences),
        ]

    def _describe_inputs(self) -> list[str]:
        inputs = [
            f"{get_label(view)} ({format_count(feature_count, 'feature')})"
            for view, feature_count in self.views.items()
        ]
        if self.covariates and not self.is_fixed_score:
            inputs.append(f"the covariate{'s' * (len(self.covariates) > 1)} {format_labels(self.covariates)}")
        if not inputs or self.is_fixed_score:
            return []
        qualifier = "drawn from " if len(self.candidates) > 1 else ""
        return [f"The inputs were {qualifier}{format_list(inputs)}."]

    def _describe_preprocessing(self, settings: StoredSettings) -> Iterator[str]:
        steps, estimator = settings["preprocess"], settings["model"]["estimator"]
        if estimator == "score":
            return
        views = [view for view in self.views if view in (steps["use_views"] or self.views)]
        if views and estimator != "clinical_cox":
            yield from self._describe_scales(steps, views)
            if steps["max_features"]:
                yield f"At most the {steps['max_features']:,} most variable features per view were selected."
            if ranked := [view for view in views if view in steps["rank"]]:
                yield (
                    f"Values of {format_labels(ranked)} were transformed to normal scores of their training "
                    "ranks."
                )
            neighbor_phrase = f"from their {steps['neighbours']} nearest neighbours"
            yield (
                "Features were standardised. Missing values in the training set were imputed "
                f"{'by their mean' if estimator == 'signature' else neighbor_phrase}, and those of other "
                "patients from the training set only."
            )
        if self.covariates:
            yield (
                "Numeric covariates were standardised and categories coded as indicators; a missing "
                "covariate value was imputed with the training mean."
            )

    def _describe_scales(self, steps: StoredSettings, views: list[str]) -> Iterator[str]:
        for view in views:
            detected_scales = {
                scale: self._describe_notice_frequency(prefix.format(view))
                for scale, prefix in SCALE_NOTICE_PREFIXES.items()
            }
            if view in steps.get("counts", []):
                yield f"Values of {get_label(view)} were {LOG_CPM}."
            elif view in steps["log"] and detected_scales[LOG_CPM] is None:
                yield f"Values of {get_label(view)} were {LOG}."
            for scale, fit_phrase in detected_scales.items():
                if fit_phrase is not None:
                    yield f"Values of {get_label(view)} were detected as unlogged{fit_phrase} and {scale}."

    def _describe_notice_frequency(self, prefix: str) -> str | None:
        """Format how many fits have a notice starting with `prefix`: "" if all, None if none."""
        count = sum(any(notice.startswith(prefix) for notice in items) for items in self.notices)
        if not count:
            return None
        return "" if count == len(self.notices) else f" in {count} of {len(self.notices)} fits"

    def describe_software(self, versions: Mapping[str, str]) -> str:
        """Return a sentence with the seed and the `versions` of mdjl and the libraries used."""
        models = [candidate["model"] for candidate in self.candidates]
        names = dict(LIBRARY_NAMES)
        if any("epochs" in model and not is_custom_estimator(model) for model in models):
            names["torch"] = "PyTorch"
        libraries = ", ".join(f"{name} {versions[key]}" for key, name in names.items() if key in versions)
        return f"The analysis used mdjl {versions['mdjl']} ({libraries}), with seed {self.settings['seed']}."


def _describe_evidence(settings: StoredSettings) -> Iterator[str]:
    sources = []
    if prior := settings.get("prior"):
        file_suffix = "" if prior == TABLE_NAME else f" ({Path(prior).name})"
        sources.append(
            PAN_CANCER if prior == "pan_cancer" else f"a table of z-scores from other studies{file_suffix}"
        )
    if borrow := settings.get("borrow"):
        names = format_labels(Path(cohort).name for cohort in borrow)
        sources.append(f"{'models' if len(borrow) > 1 else 'a model'} fitted on {names}")
    if sources:
        yield f"Its prior used external evidence, weighted on the training set: {format_list(sources)}."


def _find_common_sentences(sentences: list[list[str]]) -> list[str]:
    """Return the sentences common to all candidates, in the first candidate's order."""
    first, *others = sentences
    return [sentence for sentence in first if all(sentence in items for items in others)]
