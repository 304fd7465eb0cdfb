"""Sample selection per patient, and ID matching between tables."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from tests.io.studies import SyntheticTrial, save_paired_samples


@pytest.mark.parametrize(
    ("column", "tumour", "other"),
    [
        ("sample_type", "Tumour", "NAT"),
        ("group", "T", "N"),
        ("condition", "cancer", "non-cancerous"),
        ("Material", "Tumor", "Blood"),
        ("tissue", "hepatocellular carcinoma", "adjacent liver"),
        ("specimen type", "blood", "normal skin"),
        ("Sample.Class", "Primary", "Metastasis"),
        ("sample_type", "Metastatic", "Peripheral blood"),
        ("sample_type", "Primary Blood Derived Cancer", "Blood Derived Normal"),
        ("sample_type", "biopsy", "Primary xenograft"),
        ("sample_type", "Tumor", "Paratumor"),
    ],
)
def test_tumour_sample_is_selected(trial, column, tumour, other):
    save_paired_samples(trial, column, tumour, other)[0].assert_round_trip()


def test_samples_of_unknown_type_are_chosen_or_averaged_by_a_setting(trial):
    _, values = save_paired_samples(trial, "sample_type", "core", "margin")
    trial.assert_load_raises("several samples of unknown type for 40 patients.*dataset.sample_type")
    trial.assert_round_trip(sample_type="Core")
    trial.assert_load_raises("no eligible sample.*'core', 'margin'", sample_type="edge")
    means = load(trial.directory, several_samples="mean").views["mrna"]
    np.testing.assert_allclose(means, (values[:40].to_numpy() + values[40:].to_numpy()) / 2, rtol=1e-6)


def test_single_sample_is_selected_unless_labelled_normal(trial):
    tissue = pd.Series("Blood", trial.genes.index, name="tissue")
    trial.save(clinical={"tissue": tissue, "subtype": "Normal-like", "arm": "control"}).assert_round_trip()
    answers = {"earlier": np.resize(["N", "melanoma"], 40), "margin": np.resize(["benign", "malignant"], 40)}
    trial.save(clinical=pd.DataFrame(answers, tissue.index)).assert_round_trip()
    tissue[:3] = "healthy donor"
    assert len(load(trial.save(clinical=tissue).directory)) == 37


@pytest.mark.parametrize(
    ("tumour", "normal"), [("_T", "_N"), ("T", "N"), ("-tumor", "-NAT"), ("", ".normal")]
)
@pytest.mark.parametrize("outcomes_by_sample", [False, True])
def test_sample_type_is_parsed_from_id_suffix(trial, tumour, normal, outcomes_by_sample):
    normals = trial.generate_noise(trial.genes.index).add_suffix(normal, axis=0)
    trial.save(mrna=pd.concat([normals, trial.genes.add_suffix(tumour, axis=0)]).T)
    if outcomes_by_sample:
        trial.save(survival=pd.concat([trial.outcomes.add_suffix(end, axis=0) for end in (normal, tumour)]))
    trial.assert_round_trip()


def test_ids_that_happen_to_end_in_n_and_t_are_different_patients(tmp_path):
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    for prefix in ("TCGA-BH-A1", "case"):
        SyntheticTrial(
            tmp_path, [f"{prefix}{digit}{letter}" for digit in "89" for letter in letters]
        ).assert_round_trip()


def test_cell_lines_and_xenografts_are_excluded(tmp_path):
    trial = SyntheticTrial(tmp_path, [f"TARGET-20-PA{number:04d}" for number in range(40)])
    codes = ["-50A", "-60A", "-61A"] + ["-04A"] * 37
    cohort = load(trial.save(mrna=trial.genes.set_axis(trial.genes.index + codes).T).directory)
    assert cohort.data_check.flow[1:] == [("without a usable tumour sample in mrna", 3)]


@pytest.mark.parametrize(
    ("in_outcomes", "in_view"),
    [
        ("{}", "X{}"),
        ("{:04d}", "{}"),
        ("{}", "X{:05d}"),
        ("P{:03d}", "P{}"),
        ("{}.0", "{:03d}"),
        ("{}-A", "X{}.A"),
        ("{}", "/data/run_7/{}.bam"),
        ("P{}", "P{}_Aligned.sortedByCoord.out.bam"),
        ("P{}", "X.data.star.P{}.bam"),
        ("GSM{}", "GSM{}_chip.CEL.gz"),
        ("P{}", "LFQ intensity P{}"),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_ids_altered_by_other_tools_are_matched(tmp_path, in_outcomes, in_view, transposed):
    trial = SyntheticTrial(tmp_path, [in_outcomes.format(number) for number in range(80, 120)])
    view = trial.genes.set_axis([in_view.format(number) for number in range(80, 120)])[::-1]
    cohort = trial.save(mrna=view.T if transposed else view).assert_round_trip()
    assert cohort.data_check.flow == [("found in the files", 40)]


def test_many_unmatched_ids_produce_a_warning(trial):
    renamed = trial.genes.rename(index=lambda name: name.replace("K00", "Q"))
    assert "10 IDs of the views" in load(trial.save(mrna=renamed).directory).data_check.notices[0]


def test_numbered_columns_are_not_matched_to_numeric_ids(tmp_path):
    trial = SyntheticTrial(tmp_path, [str(number) for number in range(1, 41)])
    trial.save(mrna=trial.genes.add_prefix("Sample_", axis=0).T).assert_load_raises("shares no patient ID")


def test_multiple_measures_require_measure_setting(trial):
    measures = [
        trial.generate_noise(trial.genes.index).add_prefix("iBAQ ", axis=0),
        trial.genes.add_prefix("LFQ ", axis=0),
    ]
    trial.save(mrna=pd.concat(measures).T).assert_load_raises("dataset.measure")
    trial.assert_round_trip(measure="lfq")


@pytest.fixture
def numeric_id_trial(tmp_path):
    return SyntheticTrial(tmp_path, [str(number) for number in range(1, 41)])


def add_row_numbers(frame, name, start, numbering):
    frame = frame.sample(frac=1, random_state=1).rename_axis(name).reset_index()
    return frame.set_axis(pd.RangeIndex(start, start + len(frame), name=numbering))


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("numbering", [None, "X", "Unnamed: 0", "No."])
@pytest.mark.parametrize("name", ["patient", "Subject number", "lab_code"])
@pytest.mark.parametrize("table", ["survival", "mrna"])
def test_row_numbers_are_not_used_as_ids(numeric_id_trial, table, name, numbering, start):
    frame = numeric_id_trial.outcomes if table == "survival" else numeric_id_trial.genes
    numeric_id_trial.save(**{table: add_row_numbers(frame, name, start, numbering)})
    if name == "lab_code":
        numeric_id_trial.assert_load_raises("dataset.id_column")
        numeric_id_trial.assert_round_trip(id_column=name)
    else:
        numeric_id_trial.assert_round_trip()


def test_view_with_only_row_numbers_is_rejected_if_ambiguous(numeric_id_trial):
    numeric_id_trial.save(mrna=numeric_id_trial.genes.rename_axis(None)).assert_round_trip()
    numeric_id_trial.save(mrna=numeric_id_trial.genes.reset_index(drop=True)).assert_load_raises(
        "only numbered.*dataset.row_numbers"
    )
    assert len(load(numeric_id_trial.directory, row_numbers="ids")) == 39
    numeric_id_trial.save(
        mrna=numeric_id_trial.genes.rename_axis(None), survival=numeric_id_trial.outcomes.sort_values("time")
    )
    numeric_id_trial.assert_load_raises("only numbered")


def test_outcomes_with_only_row_numbers_are_rejected_if_ambiguous(numeric_id_trial):
    numeric_id_trial.save(survival=numeric_id_trial.outcomes.rename_axis(None)).assert_round_trip()
    numeric_id_trial.save(survival=numeric_id_trial.outcomes.reset_index(drop=True))
    numeric_id_trial.assert_load_raises("only numbered.*dataset.row_numbers")
    assert len(load(numeric_id_trial.directory, row_numbers="ids")) == 39


def save_replicates(trial, patients, noise_sd):
    replicates = trial.genes[:patients] + trial.rng.normal(0, noise_sd, trial.genes[:patients].shape)
    trial.save(
        mrna=pd.concat([trial.genes, replicates.add_prefix("R", axis=0)]).T,
        survival=pd.concat([trial.outcomes, trial.outcomes[:patients].add_prefix("R", axis=0)]),
    )


@pytest.mark.parametrize(("n_genes", "patients", "noise_sd"), [(12, 40, 0.2), (200, 15, 1.0), (200, 1, 0.1)])
def test_replicate_samples_are_detected(tmp_path, n_genes, patients, noise_sd):
    trial = SyntheticTrial(tmp_path, n_genes=n_genes)
    save_replicates(trial, patients, noise_sd)
    trial.assert_load_raises("'K000', 'RK000'.*dataset.replicates")
    assert trial.assert_round_trip(replicates="keep_one").data_check.flow[1:] == [
        ("as a replicate of another", patients)
    ]
    assert len(load(tmp_path, replicates="distinct")) == 40 + patients


@pytest.mark.parametrize("n_genes", [1, 3, 300])
@pytest.mark.parametrize("seed", range(5))
def test_tied_outcomes_are_not_reported_as_replicates(tmp_path, n_genes, seed):
    trial = SyntheticTrial(tmp_path, [f"K{number}" for number in range(150)], n_genes, seed)
    batch = ~trial.dead & (np.arange(150) < 30)
    trial.genes[batch] = 20 + trial.genes[batch] / 50
    years = (trial.time // 365).mask(batch, 12)
    assert (
        len(load(trial.save(survival=trial.outcomes.assign(time=years), mrna=trial.genes).directory)) == 150
    )
