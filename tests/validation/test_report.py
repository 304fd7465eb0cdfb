"""The validate command, its output files and its report."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main
from mdjl_cli.settings.overrides import format_override
from tests.validation.studies import COVARIATES, FIRST, SECOND, TRAINING, validate

FIGURES = {"forest", "kaplan_meier", "calibration", "forest_calibration", "decision_curve", "roc"}


def read_report_text(directory):
    return html.unescape(re.sub("<[^>]*>", " ", (directory / "report.html").read_text(encoding="utf-8")))


def list_figures(directory):
    return {path.stem for path in directory.glob("figures/*.png")}


def test_command_output_matches_api_result(tmp_path, capsys):
    in_months = SECOND.with_changes(mrna=SECOND.mrna - 7, time=SECOND.time * 12 / 365.25)
    training, first = (
        TRAINING.save(tmp_path),
        FIRST.with_patients_of(TRAINING, 4, "old {}".format).save(tmp_path),
    )
    second = {
        "path": in_months.save(tmp_path, "time", view="expression"),
        "time_unit": "months",
        "name": "<i>",
    }
    output = tmp_path / "out"
    arguments = [
        "validate",
        "dataset=folder",
        f"dataset.path={format_override(training)}",
        "model=ridge_cox",
        "workers=1",
    ]
    arguments += [
        f"cohorts={format_override([first, second])}",
        "covariates=[age,stage]",
        f"output_dir={format_override(output)}",
    ]
    assert main([*arguments, "times=[730]"]) == 0
    printed = capsys.readouterr()
    assert "Before you share it" in " ".join("".join(printed).split())
    table = [line for line in printed.out.splitlines() if line.startswith(("first  ", "pooled"))]
    assert len(table) == 4
    assert max(map(len, table)) <= 80

    expected = mdjl.validate(training, [first, second], "ridge_cox", covariates=COVARIATES, workers=1)
    summary = pd.read_csv(output / "summary.csv")
    pd.testing.assert_frame_equal(summary.drop(columns="notes"), expected.summary.drop(columns="notes"))
    pd.testing.assert_frame_equal(pd.read_csv(output / "predictions.csv"), expected.predictions)
    assert len(pd.read_csv(output / "excluded.csv")) == 4
    assert list_figures(output) == FIGURES | {"cox_forest"}
    from_bundle = mdjl.open_bundle(output / "bundle").predict(FIRST.to_cohort())
    np.testing.assert_allclose(from_bundle["risk"], expected.predictions["risk"][:120], atol=1e-6)

    text = read_report_text(output)
    assert f"age and stage alone reach {summary['clinical_c_index'].iloc[-1]:.3f}" in text
    assert "In <i>, each feature of mrna was standardised" in text
    assert "4 patients also in the training cohort" in text
    assert "AUC at 2 years" in text
    assert "The omics add to the covariates (likelihood-ratio p" in text
    assert "Before you share it" in text
    cox = pd.read_csv(output / "tables/cox.csv").query("variable == 'Omics risk, per SD'")
    np.testing.assert_allclose(cox["hazard_ratio"], summary["omics_hazard_ratio_per_sd"][:2], rtol=1e-5)
    assert "<i>" not in (output / "report.html").read_text(encoding="utf-8")
    assert main([*arguments, "times=[365]"]) == 1
    assert "times was" in "".join(capsys.readouterr())


def test_error_shows_the_setting_syntax_for_an_external_cohort(tmp_path):
    directory = FIRST.save(tmp_path)
    with pytest.raises(
        mdjl.MdjlError, match=r"In the cohort .*first: .*'cohorts=\[\{path:…,time_column:…\}\]'"
    ):
        validate({"path": directory, "time_column": "absent"})


def test_omics_risk_is_independent_of_covariates():
    older = FIRST.with_changes(clinical=FIRST.clinical.assign(age=FIRST.clinical["age"] + 5))
    before, after = (validate(cohort, covariates=COVARIATES).predictions for cohort in (FIRST, older))
    np.testing.assert_allclose(before["omics_risk"], after["omics_risk"])
    assert (after["risk"] > before["risk"]).all()


def test_report_omits_sections_that_need_a_time_unit_or_covariates(tmp_path):
    few = FIRST.with_changes(mrna=FIRST.mrna[:6], time=FIRST.time / 100)
    validate(few.to_cohort(time_unit=None), output_dir=tmp_path)
    assert list_figures(tmp_path) == FIGURES - {"calibration", "decision_curve", "roc"}
    assert "does not show that the model adds to clinical data" in read_report_text(tmp_path)


def test_report_shows_no_metrics_when_the_only_result_is_withheld(tmp_path):
    validate(FIRST, model="ensemble", borrow=[FIRST.to_cohort()], output_dir=tmp_path)
    assert not list_figures(tmp_path)
    assert "The borrowed cohort first" in read_report_text(tmp_path)
    assert pd.read_csv(tmp_path / "tables/evidence.csv")["source"].tolist() == ["first"]
    assert pd.read_csv(tmp_path / "summary.csv")["c_index"].isna().all()


def test_kidney_mirna_adds_to_age_and_stage_with_a_small_gain(real_data, tmp_path):
    hub, paths = real_data / "native/xena/tcga_hub_KIRC", []
    for platform in ("HiSeq", "GA"):
        lines = [
            f"survival: {hub}/KIRC_clinicalMatrix.gz",
            f"views: {{mirna: {hub}/miRNA_{platform}_gene.gz}}",
        ]
        paths.append(tmp_path / f"{platform}.yaml")
        paths[-1].write_text(
            "\n".join([*lines, "time_column: OS.time", "event_column: OS", "time_unit: days"])
        )
    covariates = ["age_at_initial_pathologic_diagnosis", "pathologic_stage"]
    row = mdjl.validate(paths[0], paths[1], "ensemble", covariates=covariates, workers=1).summary.iloc[0]
    assert row["clinical_c_index"] == pytest.approx(0.759, abs=0.002)
    assert row["c_index_gain_low"] < 0 < row["c_index_gain_high"]
    assert row["omics_lr_p"] < 0.01
    assert row["omics_hazard_ratio_per_sd_low"] > 1
