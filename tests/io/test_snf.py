"""The SNF cohorts. Downloads use a loopback server."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

import mdjl_cli
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.download import fetch_file
from mdjl_cli.io.sources import snf


def build_snf_files(prefix, flags=(1, 0, 1)):
    """Build SNF-format files, in which each view has a different header, barcode format and order."""
    numbers = range(len(flags))
    ids = [f"TCGA-AA-{number:04d}-01A" for number in numbers]
    values = [f"{number % 7}.5" for number in numbers]

    def format_rows(name, cells):
        return "".join("\t".join([name, *cells, "\n"]) for _ in range(2))

    outcomes = "".join(f'"{name}-01T-1"\t{n + 1}\t{flags[n]}\n' for n, name in enumerate(ids))
    return {
        f"{prefix}_Survival.txt": "PatientID\tSurvival\tDeath\n" + outcomes,
        f"{prefix}_Gene_Expression.txt": "".join(f'"{name}-01R"\t\t' for name in ids)
        + "\n"
        + format_rows("ALLLB", values),
        f"{prefix}_Methy_Expression.txt": "\t".join([" ", *ids[::-1]]).replace("-", ".")
        + "\r\n"
        + format_rows("cg1 A", values[::-1]),
        f"{prefix}_Mirna_Expression.txt": "\t".join([" ", *map('"{}"'.format, ids)])
        + "\n"
        + format_rows("miR*", values),
    }


BREAST = build_snf_files("BREAST")


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(f"some/folder/{name}", text)
            archive.writestr(f"__MACOSX/._{name}", "junk")
    return buffer.getvalue()


def write_files(directory, files):
    directory.mkdir(exist_ok=True)
    for name, text in files.items():
        (directory / name).write_text(text)


@pytest.fixture
def server(monkeypatch):
    """Serve `files` by path on loopback, and record the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            host.requests.append(self.path)
            body = host.files.get(self.path, b"")
            status = 200 if self.path in host.files else 404
            self.send_response(host.failures.pop() if host.failures else status)
            self.send_header("Content-Length", str(len(body) + host.missing_bytes))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as host:
        host.files = {f"/Breast/{name}": text.encode() for name, text in BREAST.items()}
        host.files["/Breast.zip"] = build_zip(BREAST)
        host.requests, host.missing_bytes = [], 0
        host.failures, host.delays = [], []
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=host.delays.append))
        host.url = f"http://127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        yield host
        host.shutdown()


@pytest.fixture
def synthetic_hashes(monkeypatch):
    for name, text in BREAST.items():
        blob = b"blob %d\0%s" % (len(text), text.encode())
        monkeypatch.setitem(snf.KNOWN_HASHES, name, hashlib.sha1(blob).hexdigest())


def load_cohort(server, data_dir, name="bic", views=None, **dataset):
    urls = {"mirror": server.url, "url": f"{server.url}/Breast.zip"}
    return mdjl_cli.load(name, data_dir=data_dir, views=views, **urls, **dataset)


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def test_each_file_is_downloaded_once_and_parsed(server, tmp_path, synthetic_hashes):
    load_cohort(server, tmp_path, views=["mirna"])
    assert server.requests == ["/Breast/BREAST_Survival.txt", "/Breast/BREAST_Mirna_Expression.txt"]
    cohort = load_cohort(server, tmp_path, views=["mirna", "mrna", "methylation"])
    assert len(server.requests) == 4
    assert list(cohort.patients.views) == ["mrna", "methylation", "mirna"]
    assert [names[0] for names in cohort.patients.features.values()] == ["ALLLB", "cg1 A", "miR*"]
    for values in cohort.patients.views.values():
        assert values.tolist() == [[0.5], [1.5], [2.5]]
    assert (cohort.name, cohort.outcomes.unit, cohort.data_check.notices) == ("bic", "days", [])


@pytest.mark.parametrize("mirrored", [None, b"PatientID\tSurvival\tDeath\n"])
def test_archive_is_used_when_the_mirror_fails(server, tmp_path, synthetic_hashes, mirrored):
    del server.files["/Breast/BREAST_Survival.txt"]
    if mirrored:
        server.files["/Breast/BREAST_Survival.txt"] = mirrored
    assert load_cohort(server, tmp_path, views=[]).event.tolist() == [True, False, True]
    assert [path.name for path in list_files(tmp_path)] == ["BREAST_Survival.txt"]


@pytest.mark.parametrize("archive_path", ["Breast.zip", "Breast/Breast.zip"])
def test_local_archive_supplies_only_the_missing_files(server, tmp_path, synthetic_hashes, archive_path):
    user_text = build_snf_files("BREAST", (1, 1, 0))["BREAST_Survival.txt"]
    write_files(tmp_path / "Breast", {"BREAST_Survival.txt": user_text})
    (tmp_path / archive_path).write_bytes(build_zip(BREAST))
    cohort = load_cohort(server, tmp_path)
    assert not server.requests
    assert cohort.event.tolist() == [True, True, False]
    assert "BREAST_Survival.txt does not match the checksum" in cohort.data_check.notices[0]


@pytest.mark.parametrize("failure", ["checksum mismatch", "truncated", "error page", "404", "offline"])
def test_failed_download_leaves_no_file_and_reports_the_url(server, tmp_path, request, failure):
    if failure != "checksum mismatch":
        request.getfixturevalue("synthetic_hashes")
    if failure == "truncated":
        server.missing_bytes = 10
    elif failure == "error page":
        server.files = dict.fromkeys(server.files, b"<html>Moved</html>")
    elif failure == "404":
        server.files = {}
    elif failure == "offline":
        server.shutdown()
        server.server_close()
    with pytest.raises(MdjlError) as caught:
        load_cohort(server, tmp_path)
    name = "Breast/BREAST_Survival.txt"
    assert f"Fetch {server.url}/{name} and put it at {tmp_path / name}" in str(caught.value)
    assert not list_files(tmp_path)


@pytest.mark.parametrize(
    ("body", "message"), [(b"PK\x03\x04", "corrupt"), (build_zip({"a": ""}), "does not contain")]
)
def test_invalid_local_archive_is_reported_and_not_deleted(server, tmp_path, body, message):
    (tmp_path / "Breast.zip").write_bytes(body)
    with pytest.raises(MdjlError, match=f"Breast.zip.* {message}"):
        load_cohort(server, tmp_path)
    assert (tmp_path / "Breast.zip").read_bytes() == body


def test_fetch_file_tries_each_url_and_never_replaces_a_file(server, tmp_path):
    server.files = {"/stale": b"old", "/good": b"new", "/login": b"<!DOCTYPE html>"}
    urls = [f"{server.url}/{name}" for name in ("gone", "stale", "good")]
    known_hash = f"sha256:{hashlib.sha256(b'new').hexdigest()}"
    path = fetch_file(urls, "tables/a.txt", tmp_path, known_hash)
    assert (path, path.read_bytes()) == (tmp_path / "tables/a.txt", b"new")
    path.write_bytes(b"mine")
    assert fetch_file(urls, "tables/a.txt", tmp_path).read_bytes() == b"mine"
    with pytest.raises(MdjlError, match="Checksum mismatch"):
        fetch_file(urls, "tables/a.txt", tmp_path, known_hash)
    with pytest.raises(MdjlError, match="received an HTML page"):
        fetch_file(f"{server.url}/login", "b.txt", tmp_path)
    assert (list_files(tmp_path), len(server.requests)) == ([path], 4)


def test_only_transient_failures_are_retried_with_backoff(server, tmp_path):
    server.files["/a.txt"], server.failures = b"content", [503, 429]
    path = fetch_file(f"{server.url}/a.txt", "a.txt", tmp_path)
    assert (path.read_bytes(), server.delays) == (b"content", [1, 2])
    (tmp_path / "reference").touch()
    assert path.stat().st_mode == (tmp_path / "reference").stat().st_mode
    with pytest.raises(MdjlError, match=r"\(HTTP 404\)"):
        fetch_file(f"{server.url}/b.txt", "b.txt", tmp_path)
    assert len(server.requests) == 4
    server.failures = [503] * 5
    with pytest.raises(MdjlError, match="HTTP 503 in 4 attempts"):
        fetch_file(f"{server.url}/a.txt", "b.txt", tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.txt", "reference"]


def test_inverted_lscc_event_flag_is_corrected_once(server, tmp_path):
    dead = np.arange(106) < 40
    write_files(tmp_path / "Lung", build_snf_files("LUNG", (~dead).astype(int)))
    cohort = load_cohort(server, tmp_path, "lscc")
    assert (cohort.name, cohort.event.tolist()) == ("lscc", dead.tolist())
    assert "40 deaths, not 66" in cohort.data_check.notices[-1]
    cohort = load_cohort(server, tmp_path, "lscc", death_flag="as_distributed")
    assert (cohort.name, cohort.event.tolist()) == ("lscc_as_distributed", (~dead).tolist())

    write_files(tmp_path / "Lung", build_snf_files("LUNG", dead.astype(int)))
    assert load_cohort(server, tmp_path, "lscc").event.tolist() == dead.tolist()
    with pytest.raises(MdjlError, match="marks 40 of 106"):
        load_cohort(server, tmp_path, "lscc", death_flag="as_distributed")
    write_files(tmp_path / "Lung", build_snf_files("LUNG", [1, 0] * 53))
    with pytest.raises(MdjlError, match="marks 53 of 106"):
        load_cohort(server, tmp_path, "lscc")


@pytest.mark.parametrize(
    ("name", "patients", "deaths", "features"),
    [
        ("gbm", 213, 197, 534),
        ("krccc", 122, 33, 329),
        ("lscc", 106, 40, 352),
        ("bic", 105, 18, 354),
        ("coad", 92, 9, 312),
    ],
)
def test_real_cohorts_have_the_expected_counts(server, real_data, name, patients, deaths, features):
    cohort = load_cohort(server, real_data / "snf", name, ["mirna"])
    assert (cohort.patients.views["mirna"].shape, cohort.event.sum()) == ((patients, features), deaths)
    assert not any("checksum" in notice for notice in cohort.data_check.notices)
    assert not server.requests


def test_real_values_are_aligned_with_their_patients(server, real_data):
    cohort = load_cohort(server, real_data / "snf-67", "gbm")
    assert (len(cohort.time), cohort.event.sum()) == (67, 62)
    assert [notice.split()[0] for notice in cohort.data_check.notices] == ["GLIO_Gene_Expression.txt"]
    path = real_data / "snf-67" / "GBM" / "GLIO_Gene_Expression.txt"
    with path.open() as file:
        ids = [name[:12] for name in file.readline().split()]
    expected = np.loadtxt(path, "float32", skiprows=1, usecols=range(1, 68)).T[np.argsort(ids)]
    np.testing.assert_array_equal(cohort.patients.views["mrna"], expected)
