import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure

import mdjl_cli as mdjl
from mdjl_cli.report.bundles import nomogram
from mdjl_cli.report.bundles.figures import get_bundle_axis
from mdjl_cli.report.bundles.signature_terms import build_terms
from tests.report.cohorts import get_figure_texts, make_cohort, simulate_tables
from tests.report.pages import read_report

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# Finds each field by its visible label, enters the patient's value, and collects the outputs.
DRIVER_SCRIPT = """
const outputs = patients.map((patient) => {
  for (const label of document.querySelectorAll("label")) {
    const field = label.querySelector("input, select");
    field.value = patient[label.querySelector("span").firstChild.textContent.trim()] ?? "";
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const values = [...document.querySelectorAll("td")].map((cell) => cell.dataset.value);
  return [...values, document.getElementById("message").textContent];
});
document.title = JSON.stringify(outputs);
"""
TIMES = [12, 30.5, 60]


def fit_signature(has_designs, **settings):
    model = {"name": "signature", "size": 4}
    options = {"times": TIMES, "preprocess": {"log": ["protein"]}, "workers": 1}
    return mdjl.fit(make_cohort(has_designs), model, **options, **settings)


def run_calculator(page, patients, directory):
    data = json.dumps(patients).replace("<", "\\u003c")
    driven_page = directory / "driven.html"
    script = f"<script>const patients = {data};{DRIVER_SCRIPT}</script></body>"
    driven_page.write_text(page.read_text(encoding="utf-8").replace("</body>", script), encoding="utf-8")
    profile = f"--user-data-dir={directory / 'profile'}"
    command = [BROWSER, *BROWSER_FLAGS, profile, "--dump-dom", driven_page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on PATH")
@pytest.mark.parametrize("has_designs", [False, True])
def test_calculator_equals_predict(tmp_path, saved_figures, has_designs):
    bundle_directory = tmp_path / "bundle"
    model = fit_signature(has_designs, risk_groups=2 + has_designs, output_dir=bundle_directory)
    assert "</script>" in model.features["protein"]
    views, _, _, clinical = simulate_tables(n=30, seed=1)
    views["mrna"].iloc[0, 0] = clinical.iloc[1, 0] = np.nan
    clinical.iloc[2, 1] = None
    clinical.iloc[3, 2] = "west"
    new_patients = views | {"clinical": clinical[["age", "stage", "site"]]}
    prediction = model.assess(new_patients, allow_shift=True)

    inputs = clinical.assign(
        stage=clinical["stage"].str.lower(), Stratum=clinical["site"].replace("west", None)
    )
    patients = json.loads(inputs.join(list(views.values())).to_json(orient="records", double_precision=15))
    page = bundle_directory / "calculator.html"
    *outputs, empty, outlier = run_calculator(page, [*patients, {}, patients[5] | {"age": 600}], tmp_path)

    risk, group, *probabilities, messages = zip(*outputs, strict=True)
    column = "cumulative_incidence" if has_designs else "survival"
    assert np.array(risk, float) == pytest.approx(prediction.table["risk"].to_numpy(), abs=1e-5)
    assert list(group) == prediction.table["group"].tolist() and len(set(group)) == 2 + has_designs
    assert np.array(probabilities, float).T.ravel() == pytest.approx(
        prediction.survival[column].to_numpy(), abs=1e-5
    )
    assert [message.rpartition(": ")[2] for message in messages[:5]] == ["A.", "age.", "stage.", "", ""]
    assert set(empty[:-1]) == {""} and "SDs from the training mean: age" in outlier[-1]
    assert not re.search(r"\b(src|href)=|https?:", page.read_text(encoding="utf-8"))
    assert ("ends at the risk score" in read_report(bundle_directory)) == has_designs


def test_nomogram_readings_equal_predict():
    model = fit_signature(has_designs=False)
    bundle, terms = model.bundle, build_terms(model.bundle)
    scales = nomogram.build_scales(bundle, terms, np.array([60.0]), get_bundle_axis(bundle))
    views, _, _, clinical = simulate_tables(n=30, seed=1)
    new_patients = views | {"clinical": clinical[["age", "stage"]]}
    inputs = clinical.join([views["mrna"], np.log2(1 + views["protein"])])

    def fit_line(x, y):
        return np.poly1d(np.polyfit(np.array(x, float), np.array(y, float), 1))

    total_points = np.zeros(len(inputs))
    for term, (_, positions, labels) in zip(terms, scales[1:], strict=False):
        values = inputs[term.name]
        if term.levels:
            total_points += values.str.lower().map(dict(zip(labels, positions, strict=True))).to_numpy()
        else:
            total_points += fit_line(labels, positions)(values)
    total_scale, risk_scale, survival_scale = scales[-3:]
    positions = fit_line(total_scale.labels, total_scale.positions)(total_points)
    risk = fit_line(risk_scale.positions, risk_scale.labels)(positions)
    log_hazard = np.log(-np.log(np.array(survival_scale.labels, float)))
    survival = np.exp(-np.exp(fit_line(survival_scale.positions, log_hazard)(positions)))

    prediction = model.assess(new_patients, times=[60], allow_shift=True)
    assert risk == pytest.approx(prediction.table["risk"].to_numpy(), abs=1e-4)
    assert survival == pytest.approx(prediction.survival["survival"].to_numpy(), abs=1e-3)
    assert max(scale.positions.max() for scale in scales[1:-3]) == pytest.approx(100)
    axes = mdjl.plots.plot_nomogram(model, Figure().subplots(), times=24, labels={"age": "Age"})
    assert {"Age", "Survival at 2 years"} <= set(get_figure_texts(axes))
