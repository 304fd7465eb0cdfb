from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.evidence import find_leaking_sources
from mdjl_cli.models.ensemble.model import Ensemble
from tests.evidence.studies import (
    as_cohort,
    build_training_set,
    compute_z_scores,
    fit_ensemble,
    load_test_evidence,
    simulate_cohort,
    simulate_tables,
)
from tests.models.helpers import create_preprocessor, fit_model


@pytest.fixture(scope="module")
def target():
    return simulate_cohort(200, seed=0)


@pytest.fixture(scope="module")
def independent():
    return simulate_cohort(300, seed=1, name="independent")


@pytest.fixture(scope="module")
def tcga_cohort():
    return simulate_cohort(60, seed=2, name="tcga", prefix="TCGA-AB-")


def predict_risks(target, evidence, rows):
    return fit_ensemble(target, evidence, rows).predict(build_training_set(target).inputs)


@pytest.mark.parametrize("sign", [1, -1])
def test_only_the_leaking_prior_column_is_dropped(target, independent, sign):
    table = pd.DataFrame({"leaking": sign * compute_z_scores(target), "clean": compute_z_scores(independent)})
    model = fit_ensemble(target, load_test_evidence(target, prior=table), slice(140))
    assert model.sources_[0]["dropped"] == ["leaking"]
    assert "Column leaking of the prior table was dropped" in model.notes_[0]
    expected = predict_risks(target, load_test_evidence(target, prior=table[["clean"]]), slice(140))
    np.testing.assert_array_equal(model.predict(build_training_set(target).inputs), expected)


def test_fully_dropped_prior_gives_the_same_risks_as_no_prior(target):
    evidence = load_test_evidence(target, prior=compute_z_scores(target))
    np.testing.assert_array_equal(
        predict_risks(target, evidence, slice(140)), predict_risks(target, None, slice(140))
    )


def test_jointly_leaking_columns_are_all_dropped(target):
    table = pd.DataFrame(
        {f"part {k}": compute_z_scores(target.take(np.arange(200) % 10 == k)) for k in range(10)}
    )
    assert sorted(
        fit_ensemble(target, load_test_evidence(target, prior=table)).sources_[0]["dropped"]
    ) == list(table)


def test_prior_independent_column_is_exempt_from_the_leakage_test(target):
    evidence = load_test_evidence(
        target, prior=compute_z_scores(target).rename("leaking"), prior_independent="leaking"
    )
    assert fit_ensemble(target, evidence).sources_[0]["dropped"] == []


def test_fit_is_independent_of_test_outcomes(target, independent):
    values, time = simulate_tables(200, seed=0)
    time.iloc[140:] = time.iloc[140:].to_numpy()[::-1]
    sources = {"prior": compute_z_scores(independent), "borrow": [independent]}
    first, second = (
        predict_risks(candidate, load_test_evidence(candidate, **sources), slice(140))
        for candidate in (target, as_cohort(values, time))
    )
    np.testing.assert_array_equal(first, second)


def test_tcga_cohort_requires_tcga_cancer_for_a_tcga_prior(tcga_cohort, independent):
    table = pd.DataFrame(
        dict.fromkeys(["TCGA-KIRC", "kipan_z", "LUAD", "custom"], compute_z_scores(independent))
    )
    with pytest.raises(MdjlError, match="tcga_cancer=KIRC"):
        load_test_evidence(tcga_cohort, prior=table)
    with pytest.raises(MdjlError, match="kidney is not a TCGA study"):
        load_test_evidence(tcga_cohort, prior=table, tcga_cancer="kidney")
    assert load_test_evidence(tcga_cohort, prior=table, tcga_cancer="kirc").prior.columns == [
        "LUAD",
        "custom",
    ]
    assert load_test_evidence(tcga_cohort, prior=table[["custom"]]).prior.columns == ["custom"]
    assert load_test_evidence(simulate_cohort(40, seed=3), prior=table).prior.columns == list(table)


def test_overlapping_patients_are_excluded_from_a_source_cohort(target):
    (target_values, target_time), (values, time) = (
        simulate_tables(200, seed=0, prefix="renamed"),
        simulate_tables(100, seed=3),
    )
    mixed = as_cohort(
        2 * pd.concat([values, target_values[:30]]), pd.concat([time, target_time[:30]]), "mixed"
    )
    evidence = load_test_evidence(target, borrow=[mixed])
    assert list(evidence.source_cohorts[0].patients.ids) == list(time.index)
    assert "Borrowing from mixed without 30 patient(s) who are also in target." in evidence.notices
    with pytest.raises(MdjlError, match="too few to learn from"):
        load_test_evidence(target, borrow=[target])


def test_sources_that_leak_a_validation_cohort_are_reported(target, independent):
    validation = simulate_cohort(150, seed=4, name="validation")

    def find_reasons(**settings):
        evidence = load_test_evidence(target, **settings)
        return find_leaking_sources(evidence, fit_ensemble(target, evidence).sources_, target, validation)

    assert find_reasons(prior=compute_z_scores(independent), borrow=[independent]) == []
    (prior_reason,) = find_reasons(
        prior=pd.DataFrame(
            {"clean": compute_z_scores(independent), "validation_z": compute_z_scores(validation)}
        )
    )
    assert "column(s) validation_z." in prior_reason
    (source_cohort_reason,) = find_reasons(borrow=[independent, validation.take(np.arange(50))])
    assert "validation has 50 of the patients" in source_cohort_reason


def test_tcga_validation_cohort_leaks_unless_its_study_is_excluded(target, independent, tcga_cohort):
    table = pd.DataFrame(dict.fromkeys(["KIRC", "LUAD", "OV"], compute_z_scores(independent)))
    same_site = simulate_cohort(40, seed=5, prefix="TCGA-AB-")
    other_site = simulate_cohort(40, seed=6, prefix="TCGA-ZZ-")

    def is_leaking(training, validation, cancers):
        evidence = load_test_evidence(training, prior=table, tcga_cancer=cancers)
        return bool(find_leaking_sources(evidence, [], training, validation))

    assert is_leaking(target, tcga_cohort, [])
    assert not is_leaking(target, tcga_cohort, ["KIRC"])
    assert not is_leaking(tcga_cohort, same_site, ["KIRC"])
    assert is_leaking(tcga_cohort, other_site, ["KIRC"])
    assert not is_leaking(tcga_cohort, other_site, ["KIRC", "LUAD"])


def test_leakage_is_detected_after_feature_filtering(target):
    filtered_inputs = create_preprocessor(target.study, max_features=18).fit_transform(target.patients)
    training = replace(build_training_set(target), inputs=filtered_inputs).take(slice(140))
    model = fit_model(
        Ensemble(evidence=load_test_evidence(target, prior=compute_z_scores(target).rename("leaking"))),
        training,
    )
    assert model.sources_[0]["dropped"] == ["leaking"]


def test_small_cohort_gets_a_leakage_test_power_warning(target, independent):
    def has_warning(candidate):
        return any(
            "the leakage test may miss" in notice
            for notice in load_test_evidence(candidate, prior=compute_z_scores(independent)).notices
        )

    assert has_warning(target.take(np.arange(60)))
    assert not has_warning(target)
