import shutil

import pandas as pd
import pytest

from mdjl_cli.cli.main import main
from mdjl_cli.cohort import Cohort
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.settings.overrides import format_override
from mdjl_cli.storage.run_directory import get_split_path, load_record
from tests.cli.commands import get_fit_mtimes, write_cohort
from tests.report.runs import make_run

FAST_SETTINGS = ["epochs=2", "splits.n=2", "workers=1", "device=cpu"]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("a, é") / "hnsc"
    write_cohort(Cohort.from_study(simulate(90, {"my genes": 20, "mirna": 10})), directory)
    return f"datasets=[{format_override(directory)}]"


def test_full_mdjl_reproduction_reuses_fits_of_a_partial_one(tmp_path, datasets, capsys):
    command = [
        "reproduce",
        "paper=mdjl",
        datasets,
        "compact=true",
        "seed=3",
        *FAST_SETTINGS,
        "output_dir=out",
    ]
    assert main([*command, "only=[fig4]"]) == 0
    first = get_fit_mtimes(tmp_path)
    assert len(first) == 2
    assert main(command) == 0
    assert "44 fits to do (2 already finished)" in capsys.readouterr().out
    assert first.items() < get_fit_mtimes(tmp_path).items()
    out = tmp_path / "out"
    assert {path.stem for path in out.glob("figures/*.png")} == {f"fig{n}" for n in range(2, 9)}
    assert (pd.read_csv(out / "tables" / "fig5.csv")["caveat"].str.contains("Compact MDJL")).all()
    settings = load_record(out / "runs/hnsc/holdout/mdjl-compact-K5-T50").settings
    assert (settings["seed"], settings["model"]["compact"], settings["model"]["fusion"]["K"]) == (3, True, 5)

    assert main([*command, "epochs=3"]) == 1
    assert "epochs was 2, now 3" in capsys.readouterr().err


def test_dbn_reproduction_writes_figures_and_ablations(tmp_path, datasets):
    assert (
        main(
            [
                "reproduce",
                "paper=dbn",
                datasets,
                *FAST_SETTINGS,
                "+paper.horizon_years.hnsc=1",
                "output_dir=out",
            ]
        )
        == 0
    )
    out = tmp_path / "out"
    assert len(get_fit_mtimes(out)) == 2 * (2 + 2 * 4 + 1)
    assert {path.stem for path in out.glob("figures/*.png")} == {"fig3", "fig4", "fig5"}
    assert set(pd.read_csv(out / "tables" / "fig5_paired.csv")["against"]) == {"my genes", "mirna"}
    ablated = load_record(out / "runs/hnsc/repeats/dbn_labelled_only-mirna")
    assert list(ablated.views) == ["mirna"]
    assert (ablated.settings["model"]["horizon"], ablated.settings["model"]["use_unlabelled"]) == (
        365.25,
        False,
    )


def test_lscc_is_shown_under_both_codings(tmp_path, real_data):
    data = [f"data_dir={format_override(real_data / 'snf')}", "views=[mirna]"]
    assert main(["reproduce", "datasets=[lscc]", *data, "only=[table2]", "output_dir=out"]) == 0
    assert pd.read_csv(tmp_path / "out" / "tables" / "table2.csv")["deaths"].tolist() == [40, 66]
    assert "inverted" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["reproduce", "paper=dbn"], "datasets=["),
        (["reproduce", "datasets=[gmb]"], "gbm, krccc"),
        (["reproduce", "dataset=gbm"], "datasets=["),
        (["reproduce", "dataset.path=study"], "datasets=["),
        (["report"], "needs runs="),
        (["report", "runs=nowhere"], "no run in nowhere"),
    ],
)
def test_invalid_command_writes_nothing(tmp_path, capsys, command, message):
    assert main(command) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_report_finds_each_finished_run_once(tmp_path, capsys):
    for model in ("mdjl", "ciad", "comd"):
        make_run(tmp_path / "sweep" / model, model)
    get_split_path(tmp_path / "sweep" / "comd", 0).unlink()
    assert main(["report", "runs=[sweep,sweep/mdjl]", "output_dir=out"]) == 0
    assert "comd is unfinished" in capsys.readouterr().out
    assert sorted(pd.read_csv(tmp_path / "out" / "tables" / "comparison.csv")["run"]) == ["ciad", "mdjl"]
    assert main(["report", "runs=[sweep/mdjl,sweep/comd]"]) == 1
    for model in ("mdjl", "ciad"):
        shutil.rmtree(tmp_path / "sweep" / model)
    assert main(["report", "runs=sweep"]) == 1


def test_report_rejects_different_splits_unless_unpaired(tmp_path, capsys):
    for seed in range(2):
        make_run(tmp_path / "sweep" / str(seed), seed=seed)
    assert main(["report", "runs=sweep"]) == 1
    assert "paired=false" in capsys.readouterr().err
    assert not (tmp_path / "outputs").exists()
    assert main(["report", "runs=sweep", "paired=false", "output_dir=out"]) == 0
    assert pd.read_csv(tmp_path / "out" / "tables" / "paired.csv").empty
