"""In-memory cohorts, metadata, patient selection and the patient flow."""

import json

import numpy as np
import pandas as pd
import pytest

from mdjl_cli import Cohort, MdjlError, evaluate, load


def generate_clinical_table(trial):
    columns = {"age": trial.rng.integers(30, 90, 40), "er": np.resize(["Positive", "Negative", None], 40)}
    return pd.DataFrame(columns, trial.time.index)


def test_in_memory_cohort_equals_file_cohort_without_mutating_inputs(trial):
    clinical = generate_clinical_table(trial)
    trial.genes.iloc[3, 4] = np.nan
    trial.genes["G5"] = 1.0
    files = load(trial.save(mrna=trial.genes, clinical=clinical).directory, covariates=["age", "er"])
    shuffled = trial.genes.sample(frac=1, random_state=0).astype({"G1": "Float64", "G2": object})
    before = shuffled.copy()
    memory = Cohort({"mrna": shuffled}, trial.time[::-1], trial.dead, clinical.rename(index=str.lower))
    pd.testing.assert_frame_equal(shuffled, before)
    pd.testing.assert_frame_equal(memory.views["mrna"], files.views["mrna"])
    pd.testing.assert_frame_equal(memory.clinical, files.clinical)
    assert (memory.time.equals(files.time), memory.event.equals(files.event)) == (True, True)
    assert "G5" in memory.as_read.patients.features["mrna"]
    assert json.loads(json.dumps(memory.settings.model_dump()))["covariates"] == ["age", "er"]


def test_input_hashes_depend_on_content_and_not_on_settings(trial):
    def build_cohort():
        return Cohort({"mrna": trial.genes}, trial.time, trial.dead, clinical, covariates=["age"])

    clinical = generate_clinical_table(trial)
    first = build_cohort()
    assert build_cohort().data_check.inputs == first.data_check.inputs
    trial.genes.iloc[0, 0] += 1
    assert build_cohort().data_check.inputs != first.data_check.inputs
    assert list(first.patients.metadata) == ["age", "er"]
    changed = first.with_settings(covariates=["er"], time_unit="days")
    assert (list(changed.clinical), changed.outcomes.unit) == (["er"], "days")
    assert changed.data_check.inputs == first.data_check.inputs


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda trial: {"event": trial.select_by_event(2, 1)}, "event_value"),
        (lambda trial: {"event": None}, "both time and event"),
        (lambda trial: {"time": trial.time.to_numpy()}, "Series"),
        (lambda trial: {"views": trial.genes}, "must be a mapping"),
        (lambda trial: {"views": {"a": trial.genes.T}}, "shares no patient ID"),
        (lambda trial: {"views": {"a": trial.genes.reset_index()}}, "set_index"),
        (lambda trial: {"views": {"a": trial.genes.assign(x=trial.time)}}, "copy of the time"),
        (lambda trial: {"views": {"a": trial.genes.assign(x=np.inf)}}, "not a finite number"),
        (lambda trial: {"clinical": trial.outcomes}, "is an outcome"),
        (
            lambda trial: {
                "clinical": trial.select_by_event("alive", "dead").to_frame("a"),
                "covariates": [],
            },
            "inverted",
        ),
        (lambda trial: {"colour": 1}, "no setting colour"),
    ],
)
def test_in_memory_input_is_validated(trial, change, message):
    arguments = {"views": {"a": trial.genes}, "time": trial.time, "event": trial.dead}
    with pytest.raises(MdjlError, match=message):
        Cohort(**arguments | change(trial))


def test_default_index_is_accepted_as_patient_ids(trial):
    genes, outcomes = trial.genes.reset_index(drop=True), trial.outcomes.reset_index(drop=True)
    outcomes.loc[3, "time"] = np.nan
    cohort = Cohort({"a": genes[:30]}, outcomes["time"], outcomes["event"].rename("PFS_STATUS"))
    assert (len(cohort), cohort.time["12"]) == (29, trial.time.iloc[12])
    assert cohort.outcomes.endpoint.name == "progression-free survival"


@pytest.mark.parametrize("transposed", [False, True])
def test_new_patients_have_no_outcomes(trial, transposed):
    subset = trial.genes[:3].rename_axis(index=None, columns=None)
    trial.save(survival=None, mrna=subset.T if transposed else subset)
    for cohort in (load(trial.directory), Cohort({"mrna": subset})):
        np.testing.assert_allclose(cohort.views["mrna"], subset, rtol=1e-6)
        assert cohort.study.outcomes is None
        with pytest.raises(MdjlError, match=r"no outcomes.*Add a table"):
            _ = cohort.time


@pytest.mark.parametrize("n", [1, 3])
def test_too_few_events_allow_loading_but_not_training(trial, n):
    trial.save(mrna=trial.genes[:n].T)
    for cohort in (load(trial.directory), Cohort({"mrna": trial.genes[:n]}, trial.time, trial.dead)):
        assert (cohort.views["mrna"].shape, cohort.time.tolist()) == ((n, 12), trial.time[:n].tolist())
        with pytest.raises(MdjlError, match="Too few deaths"):
            evaluate(cohort, "ridge_cox", workers=1)


def test_model_features_determine_table_orientation(trial):
    panel = trial.genes[["G1", "G2"]].rename_axis(index=None, columns=None)
    cohort = load(trial.save(survival=None, mrna=panel.T).directory)
    np.testing.assert_allclose(
        cohort.for_model({"mrna": ["G1", "G2"]}, []).patients.views["mrna"], panel, 1e-6
    )


def test_single_patient_is_parsed_with_training_covariate_types(trial):
    trial.save(
        survival=None, mrna=trial.genes[:1], clinical=pd.DataFrame({"er": "-", "age": ">89"}, ["K000"])
    )
    study = load(trial.directory).for_model({"mrna": ["G1"]}, {"er": ["+", "-"]}, covariates=["er", "age"])
    assert study.patients.clinical.to_dict("list") == {"er": ["-"], "age": [89]}


def test_metadata_excludes_outcomes_and_tolerates_invalid_values(trial):
    clinical = generate_clinical_table(trial).assign(days_to_recurrence=5, size=["big", *range(39)])
    clinical = pd.concat([clinical, clinical[:1].assign(age=20)])
    metadata = trial.save(clinical=clinical).assert_round_trip().patients.metadata
    assert list(metadata) == ["age", "er", "size"]
    assert metadata["age"].isna().tolist() == [True] + [False] * 39
    assert metadata["er"].tolist()[:3] == ["Positive", "Negative", None]


def test_patient_flow_records_selection_and_exclusions(trial):
    clinical = generate_clinical_table(trial).assign(
        er=["Negative"] * 10 + ["Positive"] * 30, site=np.resize([1, 2], 40)
    )
    outcome_table = trial.outcomes.drop("K010").astype(float)
    outcome_table.loc["K011", "time"], outcome_table.loc["K012", "time"] = np.nan, -3
    trial.genes.loc["K014", :"G5"] = np.nan
    trial.save(clinical=clinical, survival=outcome_table, mrna=trial.genes.drop("K013"))
    cohort = load(trial.directory, select={"ER": ["positive"], "site": [1, 2]})
    assert cohort.data_check.flow == [
        ("found in the files", 40),
        ("not in the table of outcomes", 1),
        ("whose time or event is missing", 1),
        ("whose time is negative", 1),
        ("whose ER is not positive", 10),
        ("not in mrna", 1),
        ("with over 20% missing in mrna", 1),
    ]
    assert list(cohort.patients.ids) == list(trial.genes.index[15:])
    assert len(cohort.as_read.patients) == 29
    assert "K009" in cohort.data_check.long
    assert "K009" not in cohort.data_check.overview
    trial.assert_load_raises("no patient has 'pos'.*'negative', 'positive'", select={"er": "pos"})
    trial.assert_load_raises("is an outcome", select={"event": [1]})
    assert set(load("simulated", select={"sex": "male"}).patients.metadata["sex"]) == {"male"}


def test_bare_name_selects_dataset_and_path_selects_directory(trial, monkeypatch):
    directory = trial.directory.rename(trial.directory.with_name("simulated"))
    monkeypatch.chdir(directory.parent)
    assert (load("simulated").simulated, load("./simulated").simulated) == (True, False)


def test_html_representation_escapes_names(trial):
    cohort = Cohort({"<i>": trial.genes}, trial.time, trial.dead, name="<script>")
    assert "40 patients, 16 deaths" in repr(cohort)
    assert "&lt;script&gt;" in cohort._repr_html_()
    assert "<i>" not in cohort._repr_html_()
