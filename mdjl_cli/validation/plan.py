"""The inputs of an external validation, resolved before the model is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.models.linear.score import Score
from mdjl_cli.models.linear.synonyms import set_synonyms
from mdjl_cli.pipeline.spec import PipelineSpec, configure_model
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.outcomes import resolve_horizons
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.commands.validation import ValidateSettings
from mdjl_cli.settings.overrides import format_override
from mdjl_cli.validation.cohorts import ExternalCohorts
from mdjl_cli.validation.external import Scorer
from mdjl_cli.validation.groups import collect_subgroup_labels, collect_treatments
from mdjl_cli.validation.result import Validation
from mdjl_cli.validation.shared_features import SharedFeatures, find_shared_features


@dataclass(frozen=True)
class ValidationPlan:
    """The cohorts, their shared features, and the pipeline to fit on those features.

    Attributes:
        views: the views that the model would use if every cohort had them.
        shifts: from `ExternalCohorts.find_shifts`.
        method: the pipeline to fit on `shared.training`.
        tuned: with `tune`, the labels of the search space.
    """

    settings: ValidateSettings
    external: ExternalCohorts
    views: list[str]
    shifts: dict[str, dict[str, str]]
    shared: SharedFeatures
    method: PipelineSpec
    tuned: Sequence[dict[str, str]] = ()

    @classmethod
    def from_settings(
        cls, external: ExternalCohorts, settings: ValidateSettings, trains_locally: bool = True
    ) -> Self:
        """Restrict the model of `settings` to the features that all cohorts of `external` share.

        Raises:
            MdjlError: a cohort shares too few features, or the model cannot be fitted on the training cohort.
        """
        cohort = external.training
        if cohort.settings.keep_incomplete and "keep_incomplete" not in settings.model_fields_set:
            settings = settings.model_copy(update={"keep_incomplete": True})
        if settings.standardise is False and cohort.patients.cohorts is not None:
            raise MdjlError("Pooled training standardises each cohort separately. Remove standardise=false.")
        _, model = configure_model(settings)
        set_synonyms(model, cohort.patients.features, settings.feature_map, cohort.settings.data_dir)
        preprocessor = Preprocessor.from_settings(settings.preprocess, list(cohort.patients.views))
        scalers = model.adapt_preprocessor(preprocessor, cohort.patients).scalers

        collect_subgroup_labels(external.studies, settings.subgroups)  # both raise before the fit
        collect_treatments(external.studies, settings)
        shared = find_shared_features(external, scalers, settings.least_shared)
        if shared.views != list(scalers):
            preprocess = settings.preprocess.model_copy(update={"use_views": shared.views})
            settings = settings.model_copy(update={"preprocess": preprocess})
        method = PipelineSpec.from_settings(settings, shared.training, trains_locally)
        restricted = replace(method.preprocessor, candidate_masks=shared.candidate_masks)
        method = replace(
            method,
            preprocessor=restricted,
            feature_counts=restricted.count_output_features(shared.training.patients),
        )
        shifts = external.find_shifts(list(scalers), settings.preprocess)
        return cls(settings, external, list(scalers), shifts, shared, method)

    @property
    def result_settings(self) -> dict[str, Any]:
        """The JSON-serializable settings that affect the result. Cohorts are identified by name, not path."""
        cohorts = [
            {"name": study.name} | ({} if isinstance(source, Cohort) else _format_read_options(source))
            for study, source in zip(self.external.studies, self.settings.cohorts, strict=True)
        ]
        tuned = {"tune": list(self.tuned)} if self.tuned else {}
        return self.method.settings | {"cohorts": cohorts} | tuned

    @property
    def identity(self) -> dict[str, Any]:
        """`result_settings`, with the SHA-256 of every input under `inputs`."""
        inputs = self.method.inputs | self.external.feature_map.inputs
        for study in self.external.studies:
            inputs |= {f"{study.name}/{file}": digest for file, digest in study.data_check.inputs.items()}
        return self.result_settings | {"inputs": inputs}

    def build_tuning_cohort(self) -> Cohort:
        """Return the training cohort with only the shared features, and without the unshared views.

        A view that `preprocess` names is kept, since the candidates' settings would be invalid without it.
        """
        cohort, preprocess = self.shared.restrict_training_cohort(), self.settings.preprocess
        named = {*preprocess.counts, *preprocess.not_counts, *preprocess.log, *preprocess.rank}
        dropped = set(self.views) - {*self.shared.views, *named, *(preprocess.use_views or [])}
        views = {view: values for view, values in cohort.patients.views.items() if view not in dropped}
        features = {view: cohort.patients.features[view] for view in views}
        study = replace(cohort.study, patients=replace(cohort.patients, views=views, features=features))
        return Cohort.from_study(study, settings=cohort.settings)

    def validate(self, bundle: Bundle) -> Validation:
        """Validate `bundle`, which was fitted on `shared.training`, on the external cohorts."""
        cohort, model = self.external.training, self.method.model
        treatments, treatment_notices = collect_treatments(self.external.studies, self.settings)
        scorer = Scorer(
            bundle, self.external, self.settings, self.shifts, treatments, getattr(model, "evidence", None)
        )
        notices = [*cohort.data_check.notices, *self.shared.notices, *self.method.notices]
        if (select := cohort.settings.select) and not self.settings.select:
            notices.append(
                f"{cohort.name} was loaded with select={format_override(select)}, which does not restrict "
                "the other cohorts. To restrict them too, pass select to validate."
            )
        subgroup_labels, subgroup_notices = collect_subgroup_labels(
            self.external.studies, self.settings.subgroups
        )
        coverage = None
        if isinstance(model, Score) and not model.column:
            coverage = model.count_matched_features(self.shared.features)
        return Validation(
            bundle=bundle,
            times=resolve_horizons(bundle, self.settings.times),
            cohorts=scorer.score_all([aligned.study for aligned in self.external.align_cohorts(self.views)]),
            training=cohort.study,
            subgroup_labels=subgroup_labels,
            coverage=coverage,
            matching=self.shared.counts,
            model_notices=[*notices, *subgroup_notices, *treatment_notices, *bundle.get_notices()],
            settings=self.result_settings,
        )


def _format_read_options(source: dict[str, Any]) -> dict[str, str]:
    return {key: format_override(value) for key, value in source.items() if key not in ("path", "name")}
