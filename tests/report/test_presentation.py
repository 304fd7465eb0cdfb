import base64
import io
import re
import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mdjl_cli as mdjl
from mdjl_cli.patients import Outcomes
from mdjl_cli.report.page import Section, write_page
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.report.study.cox import fit_report_cox_table
from mdjl_cli.report.style import create_panels, get_figure_path
from mdjl_cli.settings.presentation import PresentationSettings
from tests.report.cohorts import get_figure_texts, make_cohort
from tests.report.pages import read_report, read_table


def write_figure(directory, title, **figures):
    path = get_figure_path(directory, "example")
    with use_presentation(PresentationSettings.from_values({"figures": figures})):
        with create_panels(path, 1, 2, 1) as (axes,):
            axes.set(title=title, xticks=[], yticks=[])
        write_page(directory, "", "", [], [], [Section("", figures=[path])])
    return axes


@pytest.mark.parametrize("formats", [["svg"], ["png", "pdf", "svg"], []])
def test_figures_are_saved_in_the_configured_formats_and_the_page_is_unaffected(tmp_path, formats):
    write_figure(tmp_path, "Cost $1 to $2", formats=formats, dpi=300)
    assert sorted(path.suffix[1:] for path in tmp_path.glob("figures/example.*")) == sorted(formats)
    embedded = base64.b64decode(re.search('base64,(.*?)"', read_report(tmp_path))[1])
    assert Image.open(io.BytesIO(embedded)).size == (340, 170)
    if "svg" in formats:
        assert "Cost $1 to $2" in ElementTree.parse(tmp_path / "figures/example.svg").getroot().itertext()
    if "png" in formats:
        with Image.open(tmp_path / "figures/example.png") as image:
            assert image.size == (600, 300)
        pdf = (tmp_path / "figures/example.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/ToUnicode" in pdf and b"/Type3" not in pdf


@pytest.mark.parametrize("figures", [{"formats": ["jpg"]}, {"dpi": 1}, {"dpi": 100_000}])
def test_invalid_figure_settings_are_rejected(figures):
    with pytest.raises(mdjl.MdjlError, match=r"figures\.(formats|dpi) must be"):
        PresentationSettings.from_values({"figures": figures})


def test_character_outside_the_default_font_gets_a_fallback_font(tmp_path, caplog):
    axes = write_figure(tmp_path, "Group \N{CIRCLED LATIN CAPITAL LETTER A}")  # in Matplotlib's STIX fonts
    (title,) = [text for text in axes.get_children() if "Group" in getattr(text, "get_text", str)()]
    assert len(title.get_fontfamily()) == 2 and "No installed font" not in caplog.text


def test_character_without_any_font_logs_one_warning(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("mdjl_cli.report.drawing.fonts._find_font_family", lambda character: None)
    with warnings.catch_warnings(action="error"), use_presentation(PresentationSettings.from_values({})):
        for name in ("first", "second"):
            with create_panels(get_figure_path(tmp_path, name), 1, 2, 1) as (axes,):
                axes.set(title="年齢", xticks=[], yticks=[])
    assert caplog.text.count("No installed font has all characters of '年齢'") == 1


def test_labels_replace_names_in_pages_figures_and_tables(tmp_path, saved_figures):
    labels = {
        "stage": "AJCC Stage",
        "mrna": "Transcriptome",
        "study": "Discovery",
        "arm": "Arm",
        "age": "Age",
    }
    settings = {"labels": labels, "subgroups": ["arm"], "reference_levels": {"stage": "ii"}}
    mdjl.evaluate(make_cohort(), "ridge_cox", splits={"n": 2}, workers=1, output_dir=tmp_path, **settings)
    # Notices and the list of settings keep the names that a command needs.
    page = re.sub('<div class="notices">.*?</div>', "", read_report(tmp_path)).partition("Settings, input")[0]
    figure_texts = [text for figure in saved_figures.values() for text in get_figure_texts(figure)]
    displayed = " ".join([page, *figure_texts, *(path.read_text() for path in tmp_path.glob("tables/*.tex"))])
    assert re.findall(r".{30}\b(?:stage|mrna|arm|age|(?<!The )study)\b.{30}", displayed, re.DOTALL) == []
    assert {"AJCC Stage: III", "Arm: yes", "Transcriptome", "Discovery"} <= set(figure_texts)
    assert read_table(tmp_path, "cox").query("note == 'reference'")[
        ["variable", "level"]
    ].to_numpy().tolist() == [["stage", "II"]]


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"stage": "IV"}, "must be one of 'I', 'II', 'III'"),
        ({"age": "60"}, "numeric"),
        ({"grade": "1"}, "not in covariates"),
    ],
)
def test_invalid_reference_level_is_rejected_before_fitting(tmp_path, levels, message):
    with pytest.raises(mdjl.MdjlError, match=message):
        mdjl.evaluate(make_cohort(), "ridge_cox", reference_levels=levels, output_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_default_reference_level_comes_from_the_training_cohort():
    stage = pd.DataFrame({"stage": ["a", "b", "b", "c"] * 10})
    outcomes = Outcomes(np.arange(1.0, 41), (stage["stage"] != "c").to_numpy())

    def list_references(frequencies):
        table = fit_report_cox_table(stage, outcomes, {"stage": frequencies}).table
        return table.loc[table["hazard_ratio"] == 1, ["level", "note"]].to_numpy().tolist()

    assert list_references({"A": 0.6, "B": 0.4}) == [["a", "reference"]]
    assert list_references({"a": 0.1, "c": 0.9}) == [["b", "reference, because c has no event here"]]
