"""Sample hyperparameter candidates with Optuna's tree-structured Parzen estimator (TPE)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdjl_cli.cohort import Cohort
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.settings.tuning import Candidate, SearchSpace


@dataclass(frozen=True)
class Search:
    """A search space, and the `cohort` that its candidates are validated against but never scored on."""

    space: SearchSpace
    cohort: Cohort

    def build_spec(self, candidate: Candidate) -> PipelineSpec:
        """Return the unfitted pipeline of `candidate`."""
        return PipelineSpec.from_settings(candidate.settings, self.cohort)

    def run_trials(self, score_candidate: Callable[[Candidate], float], seed: int) -> list[Candidate]:
        """Sample and return `n_trials` candidates, maximizing `score_candidate`, which is NaN on failure."""
        import optuna

        axes = self.space.axes
        distributions: dict[str, Any] = {
            key: optuna.distributions.CategoricalDistribution(range(len(axis)))
            if isinstance(axis, list)
            else axis
            for key, axis in axes.items()
        }
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
            candidates = []
            for _ in range(self.space.n_trials or 0):
                trial = study.ask(distributions)
                point = {key: _convert_sample(axes[key], trial.params[key]) for key in axes}
                candidates.append(self.space.resolve(point))
                if np.isnan(score := score_candidate(candidates[-1])):
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                else:
                    study.tell(trial, score)
        finally:
            optuna.logging.set_verbosity(verbosity)
        return candidates


def create_search(space: SearchSpace | None, cohort: Cohort) -> Search | None:
    """Return the search of `space`; None without a space, or for an exhaustive grid."""
    return Search(space, cohort) if space and space.n_trials else None


def _convert_sample(axis: Any, sample: Any) -> Any:
    """Look up a sampled index, or round a float to four digits so that its printed value is the one used."""
    if isinstance(axis, list):
        return axis[sample]
    return sample if isinstance(sample, int) else min(max(float(f"{sample:.4g}"), axis.low), axis.high)
