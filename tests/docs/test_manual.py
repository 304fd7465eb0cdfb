"""The manual's examples run, and its links resolve and its generated pages are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

from mdjl_cli import evaluate
from mdjl_cli.io.sources.simulation import simulate

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def read_code_blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def downloads(tmp_path):
    """Simulated patients in the layout of the tutorial's portal, and its YAML files."""
    study = simulate(240, {"mirna": 40}, signal=1.5)
    patients = [f"TCGA-ZZ-{number:04d}" for number in range(240)]
    samples = [f"{patient}-01" for patient in patients]
    survival = {"sample": samples, "_PATIENT": patients, "OS": study.outcomes.event.astype(int)}
    survival["OS.time"] = study.outcomes.time
    clinical = {"sampleID": samples, "age_at_initial_pathologic_diagnosis": study.patients.clinical["age"]}
    clinical["pathologic_stage"] = np.resize(["Stage I", "Stage II", "Stage III", "Stage IV"], 240)
    for name, table in (("KIRC_survival.txt", survival), ("KIRC_clinicalMatrix", clinical)):
        pd.DataFrame(table).to_csv(tmp_path / name, sep="\t", index=False)
    values = pd.DataFrame(study.patients.views["mirna"].T + 8, study.patients.features["mirna"], samples)
    for platform, half in (("HiSeq", samples[:120]), ("GA", samples[120:])):
        values[half].to_csv(tmp_path / f"miRNA_{platform}_gene.gz", sep="\t", index_label="sample")
    for text in read_code_blocks("tutorial.md", "yaml"):
        (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
    return tmp_path


def test_tutorial_commands_write_their_reports(downloads):
    script = f'mdjl() {{ "{sys.executable}" -m mdjl_cli "$@"; }}\n' + "".join(
        read_code_blocks("tutorial.md", "bash")
    )
    process = subprocess.run(["bash", "-ec", script], cwd=downloads, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    for directory in ("measured", "compared", "validated", "signature"):
        assert (downloads / directory / "report.html").exists()
    assert pd.read_csv(downloads / "validated/summary.csv")["c_index"][0] > 0.7
    assert len(pd.read_csv(downloads / "signature/signature.csv").query("view == 'mirna'")) == 10


def test_tutorial_notebook_executes(downloads, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(DOCS / "tutorial.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": downloads}}).execute()
    cohort, *results = (cell.outputs[-1].data["text/html"] for cell in notebook.cells if "outputs" in cell)
    assert "120 patients" in cohort
    assert ["<table" in output for output in results] == [True] * 5


def test_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code in read_code_blocks("python.md", "python"):
        exec(code, namespace)
    assert namespace["boosting"].row["c_index_mean"] > 0.6
    assert len(namespace["ridge"].coef_["mrna"]) == 600


def test_the_example_model_learns():
    (code,) = read_code_blocks("architecture.md", "python")
    namespace = {"__name__": __name__}
    exec(code, namespace)
    run = evaluate("simulated", namespace["ViewScores"](), splits={"n": 3}, workers=1)
    assert run.row["c_index_mean"] > 0.65


def test_the_api_reference_is_current():
    page = runpy.run_path(ROOT / "scripts" / "api_reference.py")["render_page"]()
    assert page == (DOCS / "api.md").read_text(encoding="utf-8"), "run scripts/api_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_resolve(page):
    for target in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings], target
