import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.patients import Endpoint
from mdjl_cli.stats.curves import select_evaluation_times
from tests.cli.commands import write_cohort
from tests.prediction.cohorts import (
    NEW,
    STORABLE,
    STUDY,
    TRAINING,
    build_cohort,
    permute_outcomes,
    replace_patients,
    to_frames,
)


@pytest.mark.parametrize("name", ["ridge_cox", "lasso_cox", "ensemble", "deepsurv"])
@pytest.mark.parametrize("missing_in_training", [False, True])
def test_fit_reproduces_evaluate_on_the_same_training_patients(name, missing_in_training):
    study = STUDY.take(np.arange(90))
    settings = {"epochs": 3, "workers": 1, "device": "cpu", "seed": 4}
    ids = mdjl.evaluate(build_cohort(study), "clinical_cox", splits={"n": 1}, seed=4).predictions.patient
    is_test = np.isin(study.patients.ids, ids)
    values = study.patients.views["mrna"].copy()
    is_missing = np.random.default_rng(0).random(values.shape) < 0.05
    values[is_missing & (is_test | missing_in_training)[:, None]] = np.nan
    study = replace_patients(study, views=study.patients.views | {"mrna": values})

    run = mdjl.evaluate(build_cohort(study), STORABLE[name], splits={"n": 1}, calibrate=True, **settings)
    fitted = mdjl.fit(build_cohort(study.take(~is_test)), STORABLE[name], **settings)
    new, (split,) = build_cohort(study.take(is_test)), run.results
    np.testing.assert_allclose(fitted.predict(new).risk, run.predictions.risk, atol=1e-12)
    curves = fitted.assess(new).scores.predict_survival(split.baseline_time)
    np.testing.assert_allclose(
        curves, np.exp(-np.outer(np.exp(split.log_hazard), split.baseline_hazard)), 1e-6
    )


def test_all_input_formats_give_the_same_predictions(ridge, tmp_path, capsys, monkeypatch):
    write_cohort(NEW, tmp_path / "new", outcomes=False)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    expected = ridge.predict(to_frames(NEW))
    assert list(expected) == ["patient", "risk", "group"]
    reversed_tables = {name: table.iloc[::-1, ::-1] for name, table in reversed(to_frames(NEW).items())}
    for new_patients in (
        tmp_path / "new",
        str(tmp_path / "new"),
        mdjl.load(tmp_path / "new"),
        reversed_tables,
    ):
        pd.testing.assert_frame_equal(ridge.predict(new_patients), expected, atol=1e-6)
    assert capsys.readouterr() == ("", "")
    assert not list((tmp_path / "empty").iterdir())
    assert "<table" in ridge._repr_html_() + ridge.explain()._repr_html_()


@pytest.mark.parametrize(
    ("new_patients", "settings", "message"),
    [
        (lambda: to_frames(NEW)["mrna"], {}, "dict of DataFrames"),
        (lambda: {"mrna": to_frames(NEW)["mrna"]}, {}, 'key "clinical"'),
        (lambda: {name: to_frames(NEW)[name] for name in ("mrna", "clinical")}, {}, "has no view"),
        (lambda: to_frames(NEW), {"alow_shift": True}, "no setting alow_shift"),
        (lambda: to_frames(NEW), {"times": [1e9]}, "longest follow-up"),
    ],
)
def test_invalid_arguments_are_rejected(ridge, new_patients, settings, message):
    with pytest.raises(mdjl.MdjlError, match=message):
        ridge.predict(new_patients(), **settings)


def test_parallel_fit_in_a_script_leaves_process_state_unchanged(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy, threadpoolctl, mdjl_cli as mdjl\n"
        "import mdjl_cli.prediction.fitting as fitting\n"
        "fitting.needs_worker_processes = lambda workload: True\n"
        "before = numpy.random.get_state()[1].tolist(), threadpoolctl.threadpool_info()[0]\n"
        "cohort = mdjl.load('simulated', n_patients=60)\n"
        "one, two = (mdjl.fit(cohort, 'ridge_cox', workers=n).predict_survival(cohort) for n in (1, 2))\n"
        "assert one.equals(two)\n"
        "assert before[0] == numpy.random.get_state()[1].tolist()\n"
        "assert before[1] in threadpoolctl.threadpool_info()\n"
        "assert not {'torch', 'matplotlib', 'sklearn', 'lifelines'} & set(sys.modules)\n"
    )
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=240)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_verdict_distinguishes_signal_from_noise(ridge):
    assert "beats chance" in ridge.explain().verdict
    on_noise = mdjl.fit(build_cohort(permute_outcomes(TRAINING, 1)), "ridge_cox", workers=1)
    assert "does not beat chance" in on_noise.explain().verdict
    assert "does not beat chance" in " ".join(on_noise.assess(to_frames(NEW)).notices)


def test_ties_at_the_cutoff_leave_both_groups_non_empty():
    late = TRAINING.outcomes.time <= np.quantile(TRAINING.outcomes.time, 0.62)
    study = build_cohort(
        replace_patients(
            TRAINING, clinical=pd.DataFrame({"stage": np.where(late, "late", "early").astype(object)})
        )
    )
    groups = mdjl.fit(study, "clinical_cox").predict(study).group
    np.testing.assert_array_equal(groups == "high", late)


def test_different_endpoint_is_rejected_unless_allowed():
    relapse = Endpoint("progression-free interval", "progression")
    model = mdjl.fit(build_cohort(TRAINING, endpoint=relapse), "ridge_cox", workers=1)
    assert "death" not in " ".join(model.bundle.patient_values())
    with pytest.raises(mdjl.MdjlError, match=r"predicts progression-free interval, .* is overall survival"):
        model.predict(build_cohort(NEW))
    assert model.assess(build_cohort(NEW), allow_other_endpoint=True).validation is not None
    assert not model.assess(build_cohort(NEW, endpoint=relapse)).notices


def test_times_are_converted_only_where_both_units_are_known(ridge):
    in_months = NEW.outcomes.time * 12 / 365.25
    converted = ridge.assess(build_cohort(NEW, time=in_months, unit="months"))
    np.testing.assert_allclose(converted.table.time, NEW.outcomes.time)
    times = select_evaluation_times(NEW.outcomes.time, TRAINING.outcomes.time.max()).times
    assert (
        converted.validation.set_index("metric").note["brier"] == f"from time {times[0]:g} to {times[-1]:g}"
    )

    unknown = ridge.assess(build_cohort(NEW, time=in_months, unit=None))
    assert unknown.validated_outcomes.unit is None
    assert "brier" not in set(unknown.validation.metric)


def test_duplicate_feature_names_give_the_same_risks_in_any_order():
    old, new = (
        to_frames(study)["mrna"].rename(columns={"noise_30": "planted_up_0"}) for study in (TRAINING, NEW)
    )
    model = mdjl.fit(
        mdjl.Cohort({"mrna": old}, build_cohort(TRAINING).time, build_cohort(TRAINING).event), "ridge_cox"
    )
    pd.testing.assert_frame_equal(model.predict(new.iloc[:, ::-1]), model.predict(new))


def test_training_selection_is_reported_in_notices(tmp_path):
    write_cohort(TRAINING, tmp_path)
    model = mdjl.fit(tmp_path, "ridge_cox", select={"sex": ["male"]})
    assert "fitted only on patients with select={sex:[male]}" in " ".join(model.assess(tmp_path).notices)
    assert model.predict(tmp_path, select={"sex": ["male"]}).in_training.all()


def test_sparse_model_accepts_a_panel_only_with_enough_of_its_weight():
    model = mdjl.fit(build_cohort(TRAINING), {"name": "signature", "size": 6}, workers=1)
    panel = {view: to_frames(NEW)[view][names] for view, names in model.features.items()}
    panel["clinical"] = to_frames(NEW)["clinical"]
    np.testing.assert_array_equal(model.predict(panel).risk, model.predict(to_frames(NEW)).risk)
    view, feature = model.signature.iloc[0][["view", "feature"]]
    panel[view] = panel[view].rename(columns={feature: "another"})
    with pytest.raises(mdjl.MdjlError, match=f"View {view} has only"):
        model.predict(panel)


def test_another_platform_is_standardised_and_mapped_on_request(ridge, tmp_path):
    reference, other = ridge.predict(to_frames(NEW)), to_frames(NEW)
    names = other["mrna"].columns
    probes = [f"probe_{number}" for number in range(len(names))]
    other["mrna"] = (other["mrna"] * 0.3 + 9).set_axis(probes, axis=1)
    pd.DataFrame({"probe": probes, "symbol": names}).to_csv(tmp_path / "map.csv", index=False)
    with pytest.raises(mdjl.MdjlError, match="feature_map"):
        ridge.predict(other)
    with pytest.raises(mdjl.MdjlError, match="another scale"):
        ridge.predict(other, feature_map=tmp_path / "map.csv")
    mapped = ridge.predict(other, feature_map=tmp_path / "map.csv", standardise=True)
    assert mapped.risk.corr(reference.risk) > 0.99
    assert "standardised by this cohort's own values" in " ".join(mapped.attrs["notices"])
