"""Time and peak memory of whole commands on simulated cohorts of many shapes.

python scripts/bench_shapes.py limits|models|commands|features|scaling|library
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarking import read_summary, run_mdjl, write_cohort

import mdjl_cli
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.patients import Study
from mdjl_cli.settings.presets import list_presets

GBM = (12042, 1305, 534)
LIMITS = [
    ("mdjl", 122, (17899, 24960, 329)),
    ("mdjl_compact", 2150, GBM),
    ("mdjl_compact", 200, (450_000, 1305, 534)),
]
SMALL, LARGE = (60, (700, 300, 90)), (700, (9000, 3000, 700, 400, 200))
VIEWS = ("mrna", "methylation", "mirna", "cnv", "protein")


def make_simulation_overrides(n_patients: int, widths: tuple[int, ...]) -> list[str]:
    """Return the overrides for a simulated cohort of this shape."""
    features = ",".join(f"{name}:{width}" for name, width in zip(VIEWS, widths, strict=False))
    return [f"dataset.n_patients={n_patients}", f"dataset.features={{{features}}}"]


def simulate_study(n_patients: int, widths: tuple[int, ...], seed: int = 0) -> Study:
    """Simulate a study of this shape."""
    return simulate(n_patients, dict(zip(VIEWS, widths, strict=False)), seed=seed)


def benchmark_limits(temporary_directory: Path) -> None:
    """Time MDJL on the largest shapes."""
    for index, (model, n, widths) in enumerate(LIMITS):
        output = temporary_directory / str(index)
        cost = run_mdjl(
            "train", f"model={model}", "splits.n=1", *make_simulation_overrides(n, widths), output=output
        )
        print(f"{model} on {n} x {widths}: {cost.seconds:.0f} s, {cost.gigabytes:.2f} GB")


def benchmark_models(temporary_directory: Path) -> None:
    """Time one fit of every trainable model."""
    table = {}
    model_names = ",".join(name for name in list_presets("model") if name != "score")
    for n, widths in (SMALL, LARGE):
        settings = (
            "splits.n=1",
            "covariates=[age]",
            "calibrate=false",
            "report=false",
            *make_simulation_overrides(n, widths),
        )
        run_mdjl("train", "-m", f"model={model_names}", *settings, output=temporary_directory / str(n))
        jobs = (read_summary(directory) for directory in (temporary_directory / str(n)).glob("model-*"))
        table[n] = {job.model: job.seconds_mean for job in jobs}
    print("Seconds a fit", pd.DataFrame(table).sort_values(LARGE[0]).round(2).to_string(), sep="\n")


def benchmark_commands(temporary_directory: Path) -> None:
    """Time the basic commands with the ensemble."""
    table = {}
    for n, widths in (SMALL, LARGE):
        data = write_cohort(simulate_study(n, widths), temporary_directory / f"data{n}")
        with_outcomes = write_cohort(simulate_study(n, widths, seed=1), temporary_directory / f"other{n}")
        new = write_cohort(simulate_study(n, widths, seed=1), temporary_directory / f"new{n}")
        (temporary_directory / f"new{n}" / "survival.tsv").unlink()
        output_directory = temporary_directory / f"output{n}"
        bundle = f"bundle={output_directory / 'fit'}"
        seconds = {"check": run_mdjl("check", *data).seconds}
        for name, arguments in {
            "train": ["train", "model=ensemble", *data],
            "report": ["report", f"runs={output_directory / 'train'}"],
            "fit": ["fit", "model=ensemble", *data],
            "predict": ["predict", bundle, *new],
            "predict_with_outcomes": ["predict", bundle, *with_outcomes],
            "explain": ["explain", bundle],
        }.items():
            seconds[name] = run_mdjl(*arguments, output=output_directory / name).seconds
        table[n] = seconds
    print("Seconds", pd.DataFrame(table).round(1).to_string(), sep="\n")


def benchmark_features(temporary_directory: Path) -> None:
    """Time the optional settings. Each `train` has five splits."""
    table = {}
    for n, widths in (SMALL, LARGE):
        study, output_directory = simulate_study(n, widths), temporary_directory / str(n)
        data = write_cohort(study, temporary_directory / f"data{n}")
        other = temporary_directory / f"other{n}"
        write_cohort(simulate_study(n, widths, seed=1), other)
        sites = pd.Series(
            np.resize(list("abcde"), n), pd.Index(study.patients.ids, name="patient"), name="site"
        )
        sites.to_csv(temporary_directory / f"data{n}" / "clinical.csv")
        genes, rng = study.patients.features["mrna"], np.random.default_rng(0)
        prior, gene_sets = temporary_directory / f"prior{n}.csv", temporary_directory / f"sets{n}.gmt"
        pd.DataFrame(rng.normal(size=(len(genes), 20)), pd.Index(genes, name="gene")).add_prefix("z").to_csv(
            prior
        )
        lines = ("\t".join([f"set{i}", "", *rng.choice(genes, 50, replace=False)]) for i in range(500))
        gene_sets.write_text("\n".join(lines))
        train, fit = ["train", *data, "model=ensemble"], ["fit", *data]
        five = [*train, "splits.n=5"]
        runs = {
            "train": five,
            "train subgroups": [*five, "subgroups=[site]"],
            "train splits=groups": [*train, "splits=groups", "splits.column=site"],
            "train tune, 3 candidates": [*five, "-m", "preprocess.max_features=50,200,5000", "tune=true"],
            "train prior, 20 sources": [*five, f"prior={prior}"],
            "train borrow": [*five, f"borrow=[{other}]"],
            "train signature": [*five, "model=signature"],
            "fit signature": [*fit, "model=signature"],
            "validate": ["validate", *data, "model=ensemble", f"cohorts=[{other}]"],
            "explain, 500 gene sets": [
                "explain",
                f"bundle={output_directory / '8/bundle'}",
                f"gene_sets={gene_sets}",
            ],
        }
        costs = (
            run_mdjl(*arguments, output=output_directory / str(index))
            for index, arguments in enumerate(runs.values())
        )
        table[n] = {name: cost.seconds for name, cost in zip(runs, costs, strict=True)}
    print("Seconds", pd.DataFrame(table).round(1).to_string(), sep="\n")


def benchmark_library(temporary_directory: Path) -> None:
    """Time the Python API in one process. The small cohort runs first, so its times include imports."""
    table = {}
    for n, widths in (SMALL, LARGE):
        write_cohort(simulate_study(n, widths), temporary_directory / f"data{n}")
        write_cohort(simulate_study(n, widths, seed=1), temporary_directory / f"other{n}")
        table[n] = time_api_calls(temporary_directory / f"data{n}", temporary_directory / f"other{n}")
    print("Seconds", pd.DataFrame(table).round(2).to_string(), sep="\n")


def time_api_calls(directory: Path, validation_directory: Path) -> dict[str, float]:
    """Time each API call, training on `directory` and testing on `validation_directory`."""
    seconds = {}

    def time_call(function: Callable, *arguments: object) -> object:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[function.__name__] = time.perf_counter() - start
        return result

    cohort, other = time_call(mdjl_cli.load, directory), mdjl_cli.load(validation_directory)
    time_call(mdjl_cli.evaluate, cohort, "ensemble")
    model = time_call(mdjl_cli.fit, cohort, "ensemble")
    time_call(model.predict, other)
    time_call(mdjl_cli.validate, cohort, [other], "ensemble")
    return seconds


def write_cart(directory: Path, n_files: int, n_genes: int = 60_000) -> list[str]:
    """Write a GDC cart of STAR counts with outcomes, and return its overrides."""
    directory.mkdir()
    rng = np.random.default_rng(0)
    genes = pd.Index([f"ENSG{index:011d}.1" for index in range(n_genes)], name="gene_id")
    table = pd.DataFrame({"gene_name": "G", "gene_type": "protein_coding"}, genes)
    for column in ("stranded_first", "stranded_second", "tpm_unstranded", "fpkm_unstranded"):
        table[column] = rng.exponential(30, n_genes).round(4)
    header, *rows = table.to_csv(sep="\t").splitlines()
    cases = [f"TCGA-ZZ-{index:04d}" for index in range(n_files)]
    for case in cases:
        lines = map("{}\t{}\n".format, rows, rng.poisson(50, n_genes).tolist(), strict=False)
        (directory / f"{case}.star.tsv").write_text(f"# gene-model\n{header}\tunstranded\n{''.join(lines)}")
    sheet = {
        "File Name": [f"{case}.star.tsv" for case in cases],
        "Data Type": "Gene Expression Quantification",
        "Case ID": cases,
        "Sample ID": [f"{case}-01A" for case in cases],
    }
    pd.DataFrame(sheet).to_csv(directory / "gdc_sample_sheet.tsv", sep="\t", index=False)
    outcomes = {
        "patient": cases,
        "os_days": rng.integers(1, 5000, n_files),
        "os_event": np.arange(n_files) % 2,
    }
    pd.DataFrame(outcomes).to_csv(directory / "survival.tsv", sep="\t", index=False)
    return ["dataset=folder", f"dataset.path={directory}"]


def benchmark_scaling(temporary_directory: Path) -> None:
    """Time commands at 1 and 10 times the patients, features, cohorts or per-sample files."""
    table = {}
    for factor in (1, 10):
        output_directory = temporary_directory / str(factor)
        output_directory.mkdir()
        others = [output_directory / f"cohort{index}" for index in range(2 * factor)]
        for seed, other in enumerate(others, 1):
            write_cohort(simulate_study(150, (2000,), seed), other)
        cohorts = f"cohorts=[{','.join(map(str, others))}]"
        train = ["train", "model=ensemble", "splits.n=2"]
        runs = {
            "train, 200 patients": [*train, *make_simulation_overrides(200 * factor, (2000,))],
            "train, 10,000 features": [*train, *make_simulation_overrides(200, (10_000 * factor,))],
            "validate, 2 cohorts": [
                "validate",
                "model=ensemble",
                *make_simulation_overrides(200, (2000,)),
                cohorts,
            ],
            "check, 30 STAR files": ["check", *write_cart(output_directory / "cart", 30 * factor)],
        }
        costs = (
            run_mdjl(*arguments, output=output_directory / str(index))
            for index, arguments in enumerate(runs.values())
        )
        table[f"x{factor}"] = {name: cost.seconds for name, cost in zip(runs, costs, strict=True)}
    print("Seconds", pd.DataFrame(table).round(1).to_string(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = {
        part.__name__.removeprefix("benchmark_"): part
        for part in (
            benchmark_limits,
            benchmark_models,
            benchmark_commands,
            benchmark_features,
            benchmark_scaling,
            benchmark_library,
        )
    }
    parser.add_argument("part", choices=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        parts[args.part](Path(temporary_directory))


if __name__ == "__main__":
    main()
