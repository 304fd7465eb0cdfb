import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.settings.overrides import format_override
from tests.cli.commands import run_process, write_cohort
from tests.prediction.cohorts import NEW, TRAINING


@pytest.fixture
def predict(mdjl):
    mdjl(
        "fit",
        *write_cohort(TRAINING, "old"),
        "model=ridge_cox",
        "covariates=[age,sex]",
        "workers=1",
        "output_dir=bundle",
    )

    def run_predict(name, *arguments, cohort=NEW, outcomes=False, status=0, report=False, **changes):
        data = write_cohort(
            replace(cohort, patients=replace(cohort.patients, **changes)), f"{name}_data", outcomes
        )
        return mdjl(
            "predict",
            "bundle=bundle",
            *data,
            f"output_dir={name}",
            f"report={report}",
            *arguments,
            status=status,
        )

    return run_predict


def read_risks(directory):
    return pd.read_csv(f"{directory}/predictions.csv", float_precision="round_trip").risk.to_numpy()


def test_a_fresh_process_repeats_the_predictions_exactly(mdjl):
    output = mdjl(
        "fit",
        *write_cohort(TRAINING, "old"),
        "model=mdjl_compact",
        "epochs=3",
        "workers=1",
        "output_dir=bundle",
    )
    assert "a row of values per training patient" in output
    command = "predict", "bundle=bundle", *write_cohort(NEW, "new")
    assert mdjl(*command, "output_dir=here").count("not for clinical decisions") == 1
    assert run_process(*command, "output_dir=there")[0] == 0
    np.testing.assert_array_equal(read_risks("here"), read_risks("there"))


def test_predict_writes_validation_and_curves_consistent_with_single_patient(predict):
    predict("all", "times=[100,1000]", outcomes=True, report=True)
    assert {"survival_curves.png", "kaplan_meier.pdf"} <= {
        path.name for path in Path("all/figures").iterdir()
    }
    survival = pd.read_csv("all/survival.csv").pivot(index="patient", columns="time", values="survival")
    assert (survival[100] > survival[1000]).all()
    assert survival[1000].corr(
        pd.Series(read_risks("all"), survival.index), method="spearman"
    ) == pytest.approx(-1)
    validation = pd.read_csv("all/validation.csv", index_col=0).iloc[:, 0]
    assert validation["c_index"] > 0.65
    assert validation["c_index"] - validation["clinical_c_index"] == pytest.approx(validation["c_index_gain"])
    assert f"{validation['clinical_c_index']:.3f}" in Path("all/report.html").read_text()
    assert validation["brier"] < validation["brier_km"]
    predict("one", cohort=NEW.take(np.array([7])))
    assert read_risks("one") == pytest.approx(read_risks("all")[7:8])
    assert not Path("one/validation.csv").exists()


def test_features_are_matched_by_name(predict):
    def select_columns(columns):
        parts = {"views": NEW.patients.views, "features": NEW.patients.features}
        return {kind: part | {"mrna": part["mrna"][..., columns]} for kind, part in parts.items()}

    predict("plain")
    predict("reversed", **select_columns(slice(None, None, -1)))
    np.testing.assert_array_equal(read_risks("reversed"), read_risks("plain"))
    assert "mrna: 90%" in predict("most", **select_columns(slice(54)))
    assert "only 50%" in predict("half", status=1, **select_columns(slice(30)))


@pytest.mark.parametrize("change", [lambda x: 2**x, lambda x: x * 10, lambda x: x / 10, lambda x: x + 8])
def test_shifted_scale_is_rejected(predict, change):
    views = NEW.patients.views | {"mrna": change(NEW.patients.views["mrna"])}
    assert "mrna is on another scale" in predict("out", views=views, status=1)
    assert not Path("out").exists()
    assert "scored anyway" in predict("out", "allow_shift=true", views=views)


def test_covariates_with_other_units_or_levels_are_rejected(predict):
    clinical = NEW.patients.clinical
    assert "same unit" in predict("days", clinical=clinical.assign(age=clinical.age * 365), status=1)
    assert "Spell" in predict("letters", clinical=clinical.assign(sex=clinical.sex.str[0]), status=1)


def test_out_of_range_patients_are_listed_and_excluded(predict):
    clinical = NEW.patients.clinical.copy()
    clinical.iloc[4, 0] = -999
    assert f"Not scored: {NEW.patients.ids[4]} has age" in predict("out", clinical=clinical)
    assert list(pd.read_csv("out/not_scored.csv").patient) == [NEW.patients.ids[4]]
    assert len(read_risks("out")) == 99


def test_the_training_cohort_is_marked_and_not_validated(predict):
    assert "there is no validation" in predict("out", cohort=TRAINING, outcomes=True)
    assert pd.read_csv("out/predictions.csv").in_training.all()
    assert not Path("out/validation.csv").exists()


def test_a_signature_is_fitted_and_explained_with_pathways_and_patients(mdjl):
    assert "beats chance" in mdjl(
        "fit", *write_cohort(TRAINING, "old"), "model=signature", "covariates=[age]", "output_dir=bundle"
    )
    signature = pd.read_csv("bundle/signature.csv")
    assert len(signature) == 11
    assert "=SUMPRODUCT(C2:C12" in Path("bundle/report.html").read_text()
    Path("sets.gmt").write_text("\t".join(["planted", "", *TRAINING.patients.features["mrna"][:6]]))
    new = write_cohort(NEW.take(np.arange(2)), "new", outcomes=False)
    assert mdjl("explain", "bundle=bundle", "gene_sets=sets.gmt", *new, "output_dir=out").startswith(
        "The model beats"
    )
    assert {path.stem for path in Path("out").glob("*.csv")} == {
        "views",
        "features",
        "gene_sets",
        "contributions",
    }
    assert {path.stem for path in Path("out/figures").glob("*.png")} == {
        "explanation",
        "gene_sets",
        "contributions",
    }


def test_corrupt_newer_or_missing_bundle_is_rejected(predict, mdjl):
    assert "not a bundle" in mdjl("explain", "bundle=old", status=1)
    arrays, description = Path("bundle/arrays.safetensors"), Path("bundle/bundle.json")
    arrays.write_bytes(arrays.read_bytes()[:-1] + b"x")
    assert "damaged" in predict("out", status=1)
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format": 99}))
    assert "newer mdjl" in predict("out", status=1)


def test_neuroblastoma_model_validates_externally(mdjl, real_data):
    old, new = (
        f"dataset.path={format_override(real_data / p)}"
        for p in ("external/seqc_nb_discovery", "cohorts/seqc_nb")
    )
    mdjl("fit", "dataset=folder", old, "model=ensemble", "workers=1", "output_dir=bundle")
    mdjl("predict", "bundle=bundle", new, "output_dir=out")
    assert pd.read_csv("out/validation.csv", index_col=0).iloc[:, 0]["c_index"] >= 0.85
    scored = pd.read_csv("out/predictions.csv")
    assert len(scored) == 249
    assert "in_training" not in scored
