from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

import mdjl_cli as mdjl
from mdjl_cli.evaluation.records import flatten_history
from mdjl_cli.report.run_report import write_run_report
from tests.report.cohorts import get_figure_texts, make_cohort
from tests.report.pages import make_run_with_settings, read_table

FIGURE_NAMES = ["kaplan_meier", "c_index", "calibration", "roc", "forest", "decision_curve"]


@pytest.fixture(scope="module")
def results():
    training, external = make_cohort(), make_cohort(seed=1, name="external")
    validation = mdjl.validate(training, [external], "ridge_cox", workers=1)
    return {
        "run": mdjl.evaluate(training, "ridge_cox", splits={"n": 2}, workers=1),
        "validation": validation,
        "prediction": mdjl.FittedModel(validation.bundle).assess(external, allow_shift=True),
    }


def plot(name, result, **options):
    return getattr(mdjl.plots, f"plot_{name}")(result, Figure().subplots(), **options)


def list_line_data(axes):
    return [line.get_xydata().tolist() for line in axes.lines]


@pytest.mark.parametrize("kind", ["run", "validation", "prediction"])
@pytest.mark.parametrize("name", FIGURE_NAMES)
def test_plots_use_the_callers_font_size_and_colors(results, name, kind):
    with matplotlib.rc_context({"font.size": 20, "axes.prop_cycle": cycler(color=["#123456", "#654321"])}):
        before = matplotlib.rcParams.copy()
        axes = plot(name, results[kind], labels={"study": "$Renamed$", "external": "$Renamed$"})
        assert dict.__eq__(before, matplotlib.rcParams)
        assert {"#123456", "#654321"} & {to_hex(line.get_color()) for line in axes.lines}
        texts = [text for text in axes.findobj(Text) if text.get_text()]
        assert min(text.get_fontsize() for text in texts) > 16
        assert {text.get_parse_math() for text in texts if "$Renamed$" in text.get_text()} == {False}


def test_plots_equal_the_figures_of_the_report(results, tmp_path, saved_figures):
    run = results["run"]
    write_run_report(replace(run, folder=tmp_path))
    for name in ["kaplan_meier", "c_index", "calibration", "roc", "forest"]:
        (report_axes,) = saved_figures[name.replace("forest", "cox_forest")].axes
        np.testing.assert_equal(list_line_data(plot(name, run)), list_line_data(report_axes))


def test_forest_plots_the_cox_table_against_the_given_reference(results, tmp_path, saved_figures):
    write_run_report(replace(results["run"], folder=tmp_path))
    expected = read_table(tmp_path, "cox")["hazard_ratio"].to_numpy()[:-1]

    def get_ratios(**options):
        lines = plot("forest", results["run"], **options).lines
        return np.array([line.get_xdata()[0] for line in lines if line.get_marker() == "s"])

    assert get_ratios() == pytest.approx(expected) and expected[1] == 1
    assert get_ratios(reference_levels={"stage": "III"})[1:4] == pytest.approx(expected[1:4] / expected[3])


def test_validation_roc_legend_has_the_auc_of_the_metrics_table(results):
    validation = results["validation"]
    row = validation.metrics.query("metric == 'auc' and cohort == 'external' and time == 36").iloc[0]
    label = f"3 years: {row['estimate']:.2f} ({row['low']:.2f} to {row['high']:.2f})"
    assert label in get_figure_texts(plot("roc", validation))


def test_history_has_a_line_per_split_and_integer_epochs(tmp_path, saved_figures):
    def add_history(fields):
        losses = np.array([3.0, 2, 1]) + fields["split"]
        fields.update(flatten_history({"pretraining": np.ones(1), "training": losses}))

    run = make_run_with_settings(tmp_path, n_splits=3, simulated=True, edit=add_history)
    axes = plot("history", run)
    assert [path[:, 1].tolist() for path in axes.collections[0].get_segments()] == [
        [3, 2, 1],
        [4, 3, 2],
        [5, 4, 3],
    ]
    assert axes.lines[0].get_xydata().tolist() == [[1, 4], [2, 3], [3, 2]]
    assert not (axes.get_xticks() % 1).any() and axes.get_title().startswith("Simulated data")
    write_run_report(run)
    assert len(saved_figures["history"].axes) == 2


def test_c_index_compares_several_runs(results):
    other = mdjl.evaluate(make_cohort(), "clinical_cox", splits={"n": 2}, calibrate=False, workers=1)
    axes = plot("c_index", [results["run"], other])
    means = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "D"]
    assert means == [results["run"].row["c_index_mean"], other.row["c_index_mean"]]
    with pytest.raises(mdjl.MdjlError, match="calibrate=True"):
        plot("calibration", other)


@pytest.mark.parametrize(
    ("name", "kind", "options", "message"),
    [
        ("kaplan_meier", "run", {"split": 2}, "from 0 to 1"),
        ("roc", "validation", {"cohort": "other"}, r"\(external\), not 'other'"),
        ("decision_curve", "validation", {"time": 7}, "available: 12, 36, 60"),
        ("history", "run", {}, "for a network"),
        ("nomogram", "run", {}, "signature"),
    ],
)
def test_invalid_arguments_are_rejected(results, name, kind, options, message):
    with pytest.raises(mdjl.MdjlError, match=message):
        plot(name, results[kind], **options)
