import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main
from mdjl_cli.models import RidgeCox

FEATURES = {"mrna": 30, "mirna": 10}
FAST_SETTINGS = {"splits": {"n": 3}, "workers": 1}


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cohort():
    return mdjl.load("simulated", n_patients=80, features=FEATURES, covariates=["age"])


def run_script(text):
    Path("study.py").write_text(text)
    completed = subprocess.run([sys.executable, "study.py"], capture_output=True, text=True, timeout=240)
    assert (completed.returncode, completed.stderr) == (0, "")
    return completed.stdout


def test_evaluate_returns_cli_tables_and_writes_nothing(cohort, capsys):
    result = mdjl.evaluate(cohort, "ridge_cox", **FAST_SETTINGS)
    assert not list(Path().iterdir())
    assert capsys.readouterr() == ("", "")
    arguments = [
        "dataset.n_patients=80",
        "dataset.features={mrna:30,mirna:10}",
        "covariates=[age]",
        "splits.n=3",
    ]
    assert main(["train", *arguments, "model=ridge_cox", "workers=1", "report=false", "output_dir=out"]) == 0
    pd.testing.assert_frame_equal(result.predictions, pd.read_csv("out/predictions.csv"))
    assert list(result.summary) == list(pd.read_csv("out/summary.csv"))
    pd.testing.assert_frame_equal(mdjl.open_run("out").predictions, result.predictions, check_exact=True)


def test_a_run_with_an_output_dir_has_its_report_and_resumes(cohort):
    first = mdjl.evaluate(cohort, "ridge_cox", output_dir=Path("out"), **FAST_SETTINGS)
    assert Path("out/report.html").exists()
    again = mdjl.evaluate(cohort, "ridge_cox", output_dir="out", report=False, **FAST_SETTINGS)
    assert again.splits["seconds"].tolist() == first.splits["seconds"].tolist()
    with pytest.raises(mdjl.MdjlError, match=r"model\.folds was 5, now 3"):
        mdjl.evaluate(cohort, RidgeCox(folds=3), output_dir="out", **FAST_SETTINGS)


def test_dict_object_and_dotted_setting_specify_the_same_model(cohort):
    estimator = RidgeCox(folds=3)
    runs = [
        mdjl.evaluate(cohort, model, **FAST_SETTINGS)
        for model in ({"name": "ridge_cox", "folds": 3}, estimator)
    ]
    runs.append(mdjl.evaluate(cohort, "ridge_cox", **FAST_SETTINGS, **{"model.folds": 3}))
    assert len({(run.predictions.to_csv(), str(run.record.settings)) for run in runs}) == 1
    assert not hasattr(estimator, "features_")


def test_a_cohort_from_frames_gives_the_same_run(cohort):
    shuffled = {name: frame.sample(frac=1, random_state=0) for name, frame in cohort.views.items()}
    again = mdjl.Cohort(views=shuffled, time=cohort.time, event=cohort.event, clinical=cohort.clinical)
    first, second = (mdjl.evaluate(source, "ridge_cox", **FAST_SETTINGS) for source in (cohort, again))
    pd.testing.assert_frame_equal(first.predictions, second.predictions)


def test_data_settings_apply_to_a_loaded_cohort(cohort):
    run = mdjl.evaluate(cohort, "ridge_cox", views=["mirna"], covariates=[], **FAST_SETTINGS)
    assert (list(run.record.views), run.record.covariates) == (["mirna"], [])


def test_compare_pairs_in_memory_and_stored_runs(cohort):
    good = mdjl.evaluate(cohort, "ridge_cox", **FAST_SETTINGS)
    poor = mdjl.evaluate(cohort, "clinical_cox", output_dir="poor", report=False, **FAST_SETTINGS)
    table = mdjl.compare(["poor", good])
    assert table["run"].tolist() == ["ridge_cox", "clinical_cox"]
    assert table["behind"][1] == pytest.approx((good.splits["c_index"] - poor.splits["c_index"]).mean())
    assert mdjl.paired_differences([good, poor])["difference"].item() == table["behind"][1]
    assert [path.name for path in Path().iterdir()] == ["poor"]
    assert len(mdjl.compare([good, good], output_dir="both")) == 2
    assert Path("both/report.html").exists()
    other = mdjl.evaluate(cohort, "ridge_cox", seed=1, **FAST_SETTINGS)
    with pytest.raises(mdjl.MdjlError, match="cannot be paired"):
        mdjl.compare([good, other])
    assert np.isnan(mdjl.compare([good, other], paired=False)["behind"]).all()


def test_run_html_table_escapes_names(cohort):
    result = mdjl.evaluate(cohort, {"name": "<b>mine", "estimator": "ridge_cox"}, **FAST_SETTINGS)
    page, score = result._repr_html_(), f"{result.row['c_index_mean']:.3f}"
    assert ("<table" in page, score in page, "<b>" in page) == (True, True, False)
    assert score in repr(result)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("ridge", {}, "There is no model ridge"),
        (RidgeCox, {}, "an object with fit"),
        (None, {}, "model needs a name"),
        (RidgeCox(folds=0), {}, "model.folds must be"),
        ("ridge_cox", {"n_splits": 5}, "There is no setting n_splits"),
        ("ridge_cox", {"splits": {"n": True}}, "splits.n must be an integer"),
        ("ridge_cox", {"splits": 5}, "splits holds several settings"),
    ],
)
def test_invalid_argument_raises_mdjl_error(cohort, model, settings, message):
    with pytest.raises(mdjl.MdjlError, match=message):
        mdjl.evaluate(cohort, model, **settings)


def test_script_without_main_guard_runs_custom_estimator_on_workers_without_pytorch():
    output = run_script(
        """
import sys
import psutil
sys.modules["rich"] = None  # any import of it fails; scikit-learn tries one and continues
import mdjl_cli as mdjl

class FirstFeature:
    def fit(self, X, y):
        return self
    def predict(self, X):
        return X["mrna:planted_up_0"]

print("started")
cohort = mdjl.load("simulated")
for model in (FirstFeature(), "ensemble"):
    print(mdjl.evaluate(cohort, model, splits={"n": 4}, workers=2).row["c_index_mean"] > 0.6)
for name in ("ridge_cox", "lasso_cox", "mkl_cox", "svm", "lapsvm", "ensemble", "signature"):
    mdjl.fit(cohort, name, workers=1).predict(cohort)
workers = [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]
print(workers, sorted({"torch", "hydra"} & set(sys.modules)))
"""
    )
    assert output.splitlines() == ["started", "True", "True", "[] []"]


def test_api_calls_preserve_process_state():
    output = run_script(
        """
import ctypes, os, random, signal, sys
import matplotlib, numpy as np, scipy.linalg, sklearn, threadpoolctl, torch, torch._dynamo
import mdjl_cli as mdjl

class Allocations(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c mapped e f g h i j".split()]

def maps_large_blocks():
    count = ctypes.CDLL(None).mallinfo2
    count.restype = Allocations
    before, block = count().mapped, np.empty(2**28, np.uint8)
    return count().mapped > before

def get_state():
    return {
        "threads": torch.get_num_threads(),
        "pools": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
        "subnormals": float(torch.tensor(1e-40) * 1),
        "allocator": maps_large_blocks(),
        "plots": (matplotlib.get_backend(), matplotlib.rcParams["font.size"]),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "environment": (dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT)),
    }

matplotlib.use("svg")
torch.set_num_threads(3)
before = get_state()
cohort = mdjl.load("simulated", n_patients=60, features={"a": 20, "b": 10})
for workers in (1, 2):
    settings = {"splits": {"n": 2}, "workers": workers, "epochs": 2, "output_dir": f"out{workers}"}
    mdjl.evaluate(cohort, "mdjl_compact", **settings)
mdjl.fit(cohort, "deepsurv", epochs=2, workers=1).predict(cohort)
print([name for name, value in get_state().items() if value != before[name]], before["allocator"])
"""
    )
    assert output == "[] True\n"
