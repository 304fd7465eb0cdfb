from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import mdjl_cli as mdjl
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.prediction.explanation.associations import (
    compute_associations,
    compute_q_values,
    select_discoveries,
)
from mdjl_cli.prediction.explanation.gene_sets import build_gene_set_table
from tests.models.helpers import create_preprocessor
from tests.prediction.cohorts import (
    NEW,
    STORABLE,
    TRAINING,
    build_cohort,
    drop_covariates,
    permute_outcomes,
    replace_patients,
    to_frames,
)


def run_score_tests(study):
    inputs = create_preprocessor(study).fit_transform(study.patients)
    column_count = sum(map(len, inputs.features.values())) + len(inputs.covariate_names)
    return compute_associations(TrainingSet(inputs, study.outcomes, 0), np.zeros(column_count, bool))


def assert_rate_at_most(occurrences, rate):
    assert sum(occurrences) <= binom.ppf(0.99, len(occurrences), rate)


@pytest.mark.parametrize("name", ["ensemble", "ridge_cox", "mdjl_compact"])
def test_explain_ranks_true_features_and_their_view_first(name):
    study = drop_covariates(simulate(300, {"real": 100, "junk": 100}, signal=1.5))
    study.patients.views["junk"][:] = np.random.default_rng(0).normal(size=(300, 100))
    explained = mdjl.fit(build_cohort(study), name, workers=1, device="cpu").explain()
    assert explained.views.view[0] == "real"
    top = explained.features.head(10)
    planted = top[(top.view == "real") & top.feature.str.startswith("planted")]
    assert len(planted) >= 8
    assert (planted.feature.str.contains("_up_") == (planted.direction == "raises risk")).all()
    assert planted.stability.mean() > 0.8
    assert planted.selected.all()


def test_q_values_follow_the_benjamini_hochberg_definition():
    p = np.random.default_rng(0).random(200) ** 3
    scaled = p * len(p) / (p[:, None] >= p).sum(axis=1)
    np.testing.assert_allclose(compute_q_values(p), [scaled[p >= value].min() for value in p])


def test_score_statistic_approximates_adjusted_cox_wald_statistic():
    from lifelines import CoxPHFitter

    table = pd.DataFrame({"time": TRAINING.outcomes.time, "event": TRAINING.outcomes.event})
    table = table.assign(age=TRAINING.patients.clinical.age, male=TRAINING.patients.clinical.sex == "male")
    columns = range(8, 20)
    fits = (
        CoxPHFitter().fit(table.assign(x=TRAINING.patients.views["mrna"][:, j]), "time", "event")
        for j in columns
    )
    np.testing.assert_allclose(
        run_score_tests(TRAINING).z[columns], [fit.summary.z["x"] for fit in fits], atol=0.35
    )


def test_fdr_is_controlled_in_the_presence_of_true_effects():
    false_discovery_proportions, power = [], []
    for seed in range(30):
        study = simulate(150, {"mrna": 200}, seed=seed)
        is_selected = select_discoveries(compute_q_values(run_score_tests(study).p[:200]))
        false_discovery_proportions.append(is_selected[40:].sum() / max(is_selected.sum(), 1))
        power.append(is_selected[:20].mean())
    assert np.mean(false_discovery_proportions) <= 0.1
    assert np.mean(power) > 0.9


def test_rare_mutations_in_noise_are_not_selected():
    study = drop_covariates(simulate(120, {"mutations": 1000}, signal=0, censoring=0.7))
    study.patients.views["mutations"][:] = np.random.default_rng(0).random((120, 1000)) < 0.02
    assert_rate_at_most(
        [
            select_discoveries(compute_q_values(run_score_tests(permute_outcomes(study, seed)).p)).any()
            for seed in range(60)
        ],
        0.05,
    )


def test_features_confounded_by_a_covariate_are_not_selected():
    any_selected = []
    for seed in range(40):
        study = simulate(150, {"mrna": 100}, signal=0, seed=seed)
        age = (study.patients.clinical.age.to_numpy() - 60) / 10
        study.patients.views["mrna"][:] += age[:, None]
        study = replace(study, outcomes=replace(study.outcomes, time=study.outcomes.time * np.exp(-age)))
        tests = run_score_tests(study)
        assert tests.p[100] < 1e-4
        any_selected.append(select_discoveries(compute_q_values(tests.p[:100])).any())
    assert_rate_at_most(any_selected, 0.05)


@pytest.fixture
def write_gmt(tmp_path):
    def write(sets):
        lines = ["\t".join([name, "a description", *genes]) for name, genes in sets.items()]
        (tmp_path / "sets.gmt").write_text("\n".join(lines) + "\n\n", encoding="utf-8-sig", newline="\r\n")
        return tmp_path / "sets.gmt"

    return write


def test_true_gene_sets_are_selected_with_their_direction(write_gmt):
    study = simulate(300, {"mrna": 400})
    names = pd.Series(study.patients.features["mrna"])
    sets = {part: names[names.str.contains(part)] for part in ("planted_up", "planted_down", "planted")}
    sets |= {f"noise {start}": names[start : start + 20] for start in range(80, 400, 20)}
    sets["elsewhere"] = ["A", "B", "C", "D", "E"]
    table = mdjl.fit(build_cohort(study), "ridge_cox", workers=1).explain(gene_sets=write_gmt(sets)).gene_sets
    directions = table[table.selected].set_index("gene_set").direction.to_dict()
    assert directions == {"planted_up": "raises risk", "planted_down": "lowers risk", "planted": "mixed"}
    assert "elsewhere" not in set(table.gene_set)


def test_gene_set_test_controls_type_1_error_under_correlation(ridge, write_gmt):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(160, 200)) + rng.normal(size=(160, 10)).repeat(20, axis=1)
    names = np.array([f"gene_{number}" for number in range(200)])
    study = drop_covariates(
        replace_patients(TRAINING, views={"mrna": values.astype(np.float32)}, features={"mrna": names})
    )
    path = write_gmt({f"module {start}": names[start : start + 20] for start in range(0, 200, 20)})
    explanation = replace(ridge.bundle.explanation, features={"mrna": names}, effects=np.zeros((6, 200)))
    p = []
    for seed in range(40):
        bundle = replace(
            ridge.bundle,
            explanation=replace(explanation, associations=run_score_tests(permute_outcomes(study, seed))),
        )
        p += list(build_gene_set_table(bundle, path, None).p)
    assert_rate_at_most(np.array(p) < 0.05, 0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A B C D", "line 1, is not GMT"),
        ("S\t\tA\nS\t\tB", "line 2: another set"),
        ("S\t\tA\tB", "No set of"),
    ],
)
def test_invalid_gmt_file_is_rejected(ridge, tmp_path, text, message):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(mdjl.MdjlError, match=message):
        ridge.explain(gene_sets=tmp_path / "sets.gmt")
    with pytest.raises(mdjl.MdjlError, match=r"absent\.gmt"):
        ridge.explain(gene_sets=tmp_path / "absent.gmt")


def test_signature_contributions_equal_its_formula_terms():
    model = mdjl.fit(build_cohort(TRAINING), {"name": "signature", "size": 5}, workers=1)
    tables = to_frames(NEW.take(np.arange(3)))
    contributions = model.explain(tables).contributions.set_index(["patient", "view", "feature"]).contribution
    for patient, risk in model.predict(tables)[["patient", "risk"]].to_numpy():
        assert contributions[patient].sum() == pytest.approx(risk, abs=1e-5)
        assert contributions[patient, "", "all others"] == pytest.approx(0, abs=1e-5)
        for term in model.signature.head(5).itertuples():
            expected = term.weight * (tables[term.view].loc[patient, term.feature] - term.centre)
            assert contributions[patient, term.view, term.feature] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["ensemble", "deepsurv", "mkl_cox"])
def test_values_far_from_the_mean_are_the_largest_contributions(name):
    study = drop_covariates(TRAINING.take(np.arange(100)))
    model = mdjl.fit(build_cohort(study), STORABLE[name], workers=1, device="cpu", epochs=10)
    tables = {view: to_frames(study)[view].mean().to_frame("P1").T for view in study.patients.views}
    tables["mrna"][["planted_up_0", "planted_down_1"]] = [2.5, -2.5]
    contributions = model.explain(tables, allow_shift=True).contributions
    top = contributions.head(2)
    assert dict(zip(top.feature, top.value, strict=True)) == {
        "planted_up_0": "2.5",
        "planted_down_1": "-2.5",
    }
    at_mean = tables | {
        "mrna": tables["mrna"].assign(**{top.feature[0]: to_frames(study)["mrna"][top.feature[0]].mean()})
    }
    risk, ablated_risk = (model.predict(inputs, allow_shift=True).risk[0] for inputs in (tables, at_mean))
    assert top.contribution[0] == pytest.approx(risk - ablated_risk, rel=1e-3)
