import os
import random
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from mdjl_cli.io.sources.simulation import simulate
from tests.cli.commands import (
    FAST_RUN,
    MDJL_COMMAND,
    SMALL_COHORT,
    get_fit_mtimes,
    read_csv_without_timings,
    read_until,
    run_process,
    start_process,
    write_cohort,
)

SHORT_RUN = ["train", *FAST_RUN, "model=deepsurv", "output_dir=out"]
LONG_RUN = [
    "train",
    *SMALL_COHORT,
    "model=deepsurv",
    "splits.n=400",
    "workers=2",
    "device=cpu",
    "output_dir=out",
]


def find_workers(process):
    return [
        child
        for child in psutil.Process(process.pid).children()
        if "LokyProcess" in " ".join(child.cmdline())
    ]


def wait_until_exited(workers, timeout):
    def is_running(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + timeout
    while any(map(is_running, workers)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(is_running, workers))


def test_run_killed_twenty_times_equals_uninterrupted_run(mdjl):
    command, rng, progress = [*SHORT_RUN, "model=ridge_cox", "splits.n=200"], random.Random(0), set()
    for _ in range(20):
        process = start_process(*command)
        read_until(process, rng.choice(["fits to do", "done (", "done ("]))
        time.sleep(rng.uniform(0, 0.15))
        process.kill()
        process.communicate()
        progress.add(len(get_fit_mtimes("out")))
    assert len(progress) > 5
    mdjl(*command)
    mdjl(*command, "output_dir=whole")
    for table in ("predictions", "splits", "summary"):
        assert read_csv_without_timings(f"out/{table}.csv") == read_csv_without_timings(f"whole/{table}.csv")
    assert not list(Path("out").rglob(".unfinished*"))


def test_ctrl_c_stops_every_worker_and_prints_how_to_resume(mdjl):
    def restore_default_sigint():  # a shell's background jobs inherit an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = start_process(*LONG_RUN[:-1], start_new_session=True, preexec_fn=restore_default_sigint)
    read_until(process, "done (")
    workers = find_workers(process)
    assert "Another mdjl process" in mdjl(
        *LONG_RUN[:-1], f"output_dir={next(Path('outputs').iterdir())}", status=1
    )
    os.killpg(process.pid, signal.SIGINT)
    assert len(workers) == 2
    assert wait_until_exited(workers, 2)
    output = process.communicate()[0]
    assert (process.returncode, "Traceback" in output) == (130, False), output
    _, heading, remainder = output.partition("To resume:\n")
    assert heading, output
    with start_process(*shlex.split(remainder.splitlines()[0])[1:]) as resumed:
        try:
            read_until(resumed, "already finished")
        finally:
            resumed.kill()


def test_workers_exit_when_parent_is_killed():
    process = start_process(*LONG_RUN)
    read_until(process, "done (")
    workers = find_workers(process)
    process.kill()
    assert workers
    assert wait_until_exited(workers, 10)
    process.communicate(timeout=60)


def test_killed_worker_is_reported_and_no_summary_is_written():
    process = start_process(*LONG_RUN)
    read_until(process, "done (")
    find_workers(process)[0].kill()
    output = process.communicate(timeout=60)[0]
    assert (process.returncode, "lack of memory" in output, "Traceback" in output) == (1, True, False)
    assert get_fit_mtimes("out")
    assert not Path("out/summary.csv").exists()


def test_a_preempted_cluster_job_resumes(mdjl):
    command = [*SHORT_RUN, "splits.n=30", "epochs=100"]
    process = start_process(*command, "hydra/launcher=submitit_local")
    while not get_fit_mtimes("out") and process.poll() is None:
        time.sleep(0.02)
    job = next(
        p for p in psutil.Process(process.pid).children(True) if "submitit.core._submit" in p.cmdline()
    )
    job.send_signal(signal.SIGUSR2)  # what Slurm sends
    early = get_fit_mtimes("out")
    output = process.communicate(timeout=240)[0]
    assert process.returncode == 0, output
    assert "requeued" in next(Path("out/.launcher").rglob("*log.out")).read_text().lower()
    assert early.items() < get_fit_mtimes("out").items()
    mdjl(*command, "output_dir=whole")
    assert read_csv_without_timings("out/summary.csv") == read_csv_without_timings("whole/summary.csv")


def test_a_full_disk_keeps_finished_splits(mdjl):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))

    status, output = run_process(*SHORT_RUN, "report=true", preexec_fn=limit_file_size)
    assert (status, "Cannot write" in output, "Traceback" in output) == (1, True, False)
    assert not list(Path("out").rglob(".unfinished*"))
    assert "0 fits to do (3 already finished)" in mdjl(*SHORT_RUN, "report=true")
    assert Path("out/report.html").exists()


def test_read_only_output_directory_is_reported():
    Path("out").mkdir(mode=0o555)
    drop_privileges = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (
        os.geteuid() == 0
    )
    completed = subprocess.run([*drop_privileges, *MDJL_COMMAND, *SHORT_RUN], capture_output=True, text=True)
    assert completed.returncode == 1
    assert completed.stderr.startswith("Error: Cannot write out: Permission denied")


@pytest.mark.parametrize("corruption", ["empty", "cut", "flipped", "swapped"])
def test_only_the_corrupt_split_is_refitted(mdjl, corruption):
    mdjl(*SHORT_RUN)
    expected, path = read_csv_without_timings("out/summary.csv"), Path("out/splits/0001.npz")
    content = path.read_bytes()
    other = path.with_stem("0000").read_bytes()
    offset = content.index(b"risk.npy") + 180  # past the headers, among the values
    flipped = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
    path.write_bytes({"empty": b"", "cut": content[:900], "flipped": flipped, "swapped": other}[corruption])
    assert "0001.npz is damaged" in mdjl(*SHORT_RUN, status=1)
    assert "0001.npz is damaged" in mdjl("report", "runs=out", status=1)
    path.unlink()
    assert "1 fits to do" in mdjl(*SHORT_RUN)
    assert read_csv_without_timings("out/summary.csv") == expected


@pytest.mark.parametrize("name", ["run.json", ".mdjl.json"])
def test_corrupt_record_is_reported(mdjl, name):
    mdjl(*SHORT_RUN)
    Path("out", name).write_text('{"format": 1')
    assert f"{name} is damaged" in mdjl(*SHORT_RUN, status=1)


@pytest.mark.parametrize("model", ["deepsurv", "mdjl_compact"])
def test_divergence_is_reported_without_a_summary(mdjl, model):
    assert "diverged" in mdjl(*SHORT_RUN, f"model={model}", "model.learning_rate=1e30", "epochs=12", status=1)
    assert not Path("out/summary.csv").exists()


def test_rerun_fits_only_the_failed_job_of_a_sweep(mdjl):
    sweep = [*SHORT_RUN, "-m", "seed=0,1,2", "report=true"]
    mdjl(*SHORT_RUN, "-m", "seed=0,2")
    Path("out/seed-2/splits/0000.npz").unlink()
    Path("out/seed-1").mkdir()
    Path("out/seed-1/notes.txt").write_text("mine")
    output = mdjl(*sweep, status=1)
    assert (
        output.index("Job seed-1 failed") < output.index("seed-2 split") < output.index("1 of 3 jobs failed")
    )
    assert pd.read_csv("out/summary.csv").seed.tolist() == [0, 2]
    assert "seed-1 failed" in Path("out/report.html").read_text(encoding="utf-8")
    Path("out/seed-1/notes.txt").rename("notes.txt")
    before = get_fit_mtimes("out")
    assert "3 fits to do (6 already finished)" in mdjl(*sweep)
    assert before.items() < get_fit_mtimes("out").items()
    assert pd.read_csv("out/summary.csv").seed.tolist() == [0, 1, 2]


def test_directory_with_other_settings_or_data_is_rejected_unmodified(mdjl):
    cohort = simulate(60, {"a": 20})
    run = ["train", *write_cohort(cohort, "study"), *FAST_RUN[2:], "model=comd", "output_dir=out"]
    mdjl(*run)
    Path("out/notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    assert "K was 20, now 5" in mdjl(*run, "fusion.K=5", status=1)
    assert "holds a run, not a sweep" in mdjl(*run, "-m", status=1)
    assert "did not write" in mdjl(*run, "output_dir=study", status=1)
    cohort.patients.views["a"][0, 0] += 1
    assert "other input data (a.csv)" in mdjl(*run, *write_cohort(cohort, "study"), status=1)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (["model=svm,lasso_cox", "dataset.seed=1"], "another sweep, with the job model-ridge_cox"),
        (["model=svm,ridge_cox,lasso_cox", "dataset.seed=1"], "dataset.seed was 0, now 1"),
        (["model=svm", "dataset.seed=1,2"], "another sweep"),
    ],
)
def test_second_sweep_does_not_overwrite_existing_summary(mdjl, second, message):
    mdjl(*SHORT_RUN, "-m", "model=svm,ridge_cox")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*") if path.is_file()}
    assert message in mdjl(*SHORT_RUN, "-m", *second, status=1)
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*") if path.is_file()} == before


def test_memory_check_respects_address_space_limit():
    def limit_address_space():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))

    large = "dataset.n_patients=8000", "dataset.features={a:2}", "splits.n=1", "model=lapsvm"
    status, output = run_process("train", *large, preexec_fn=limit_address_space)
    assert (status, "GB of memory" in output) == (1, True), output


def test_a_successful_network_run_prints_nothing_to_stderr(tmp_path):
    command = [*MDJL_COMMAND, "train", *FAST_RUN, "model=mdjl_compact"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (process.returncode, process.stderr) == (0, "")


def test_a_task_cancelled_while_queued_still_shuts_the_pool_down_quietly():
    script = """
import time
from joblib.externals.loky.process_executor import _ExecutorManagerThread as Manager
from mdjl_cli.compute.workers import run_tasks

flag_shutdown = Manager.flag_executor_shutting_down
def queue_cancelled_task(manager):
    flag_shutdown(manager)
    manager.work_ids_queue.put(-1)
    manager.call_queue.full = lambda: False
Manager.flag_executor_shutting_down = queue_cancelled_task
join_internals = Manager.join_executor_internals
Manager.join_executor_internals = lambda manager: (join_internals(manager), print("joined"))

results = run_tasks([int, *[lambda: time.sleep(60)] * 3], 2)
next(results)
results.close()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stdout, process.stderr) == (0, "joined\n", "")
