"""Input, scores, models and checkpoints on an S3 server that runs on loopback."""

import itertools
import json
import logging
import threading
import traceback
from contextlib import contextmanager

import dask
import dask.array as da
import fsspec
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from moto.server import DomainDispatcherApplication, create_backend_app
from oracle import assert_exact, signal
from scipy import sparse
from werkzeug.serving import make_server

import pca_dask
from pca_dask import PCA, StorageError, to_zarr
from pca_dask.planning import lanes
from pca_dask.storage import checkpoint, remote

SECRET = "dummy-secret-0123"
BUCKETS = (f"bucket{i}" for i in itertools.count())
CODES = {403: "AccessDenied", 404: "NoSuchKey", 500: "Broken"}


class Server:
    """Moto's S3 behind a gate. `fault(method, path)` may give a status to answer with."""

    def __init__(self):
        self._s3, self.fault, self.log = DomainDispatcherApplication(create_backend_app), None, []

    def __call__(self, environ, respond):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.log.append(request)
        if not (status := self.fault and self.fault(*request)):
            return self._s3(environ, respond)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        respond(f"{status} Refused", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{CODES[status]}</Code><Message>{SECRET}</Message></Error>".encode()]


@pytest.fixture(scope="module")
def server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listener = make_server("127.0.0.1", 0, gate := Server(), threaded=True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    gate.address = f"http://127.0.0.1:{listener.server_port}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield gate
    listener.shutdown()


class Bucket:
    def __init__(self, server):
        self.server, self.name = server, next(BUCKETS)
        self.options = {
            "key": "dummy-key",
            "secret": SECRET,
            "endpoint_url": server.address,
            "config_kwargs": {"retries": {"total_max_attempts": 1}},
        }
        self.given = {"storage_options": self.options}
        self.flags = [f"--storage-option={n}={json.dumps(v)}" for n, v in self.options.items()]
        self.fs = fsspec.filesystem("s3", use_listings_cache=False, **self.options)
        self.fs.call_s3("create_bucket", Bucket=self.name)

    def __truediv__(self, name):
        return f"s3://{self.name}/{name}"

    def put(self, x, rows=50, **layout):
        """As another program would."""
        url, layout = self / "x.zarr", layout | {"chunks": (rows, x.shape[1])}
        zarr.create_array(url, shape=x.shape, dtype=x.dtype, **layout, **self.given)[:] = x
        return url

    def open(self, name="x.zarr"):
        return pca_dask.open(self / name, **self.given)

    def read(self, name):
        return zarr.open_array(self / name, mode="r", **self.given)[:]

    def contents(self):
        names = self.fs.find(self.name)
        return {name.partition("/")[2]: self.fs.cat_file(name) for name in names}

    @contextmanager
    def failing(self, status, method, ending, times=10**9):
        left = itertools.count(times, -1)

        def fault(verb, path):
            return verb == method and path.endswith(ending) and next(left) > 0 and status

        self.server.fault = fault
        try:
            yield
        finally:
            self.server.fault = None

    def count(self, method, part):
        return sum(m == method and f"{self.name}/{part}" in path for m, path in self.server.log)


@pytest.fixture
def bucket(server, monkeypatch, small_bands):
    monkeypatch.setattr(remote, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)
    monkeypatch.setattr(lanes, "_wanted_step", lambda sweep, layout, axis: 1)
    server.fault = None
    return Bucket(server)


def round_trip(bucket, x, **geometry):
    mapper = fsspec.get_mapper(bucket / "work", **bucket.options)
    pca = PCA(3, checkpoint=mapper).fit(bucket.open())
    pca.save(bucket / "m.zarr", **bucket.given)
    loaded = pca_dask.load(bucket / "m.zarr", **bucket.given)
    to_zarr(loaded.transform(bucket.open()), bucket / "s.zarr", **geometry, **bucket.given)
    assert_exact(loaded, x)
    np.testing.assert_allclose(bucket.read("s.zarr"), pca.transform(x), atol=1e-10)
    contents = bucket.contents()
    assert {name.partition("/")[0] for name in contents} == {"x.zarr", "m.zarr", "s.zarr"}
    assert SECRET not in f"{contents}{pca!r}" and "written-by" not in str(list(contents))


@pytest.mark.parametrize("layout", [{}, {"shards": (100, 6)}, {"zarr_format": 2}])
def test_input_model_scores_and_checkpoint(layout, bucket):
    x = signal(400, 6)
    bucket.put(x, **layout)
    round_trip(bucket, x, chunks=50, shards=100 if "shards" in layout else None)
    writes = [path for method, path in bucket.server.log if method == "PUT"]
    for output in "m.zarr", "s.zarr":
        assert [path for path in writes if output in path][-1].endswith(f"{output}/zarr.json")


def test_on_a_cluster(bucket):
    x = signal(400, 6)
    bucket.put(x)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        round_trip(bucket, x, chunks=50)
        with bucket.failing(403, "GET", "c/5/0"), pytest.raises(PermissionError, match="c/5/0"):
            PCA(3).fit(bucket.open())
        assert SECRET not in f"{client.get_worker_logs()}{client.get_scheduler_logs()}"


def test_sparse_input(bucket, monkeypatch):
    monkeypatch.setattr(lanes, "_wanted_step", lambda sweep, layout, axis: 50)
    x = sparse.random_array((300, 20), density=0.2, format="csr", rng=0)
    attributes = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": x.shape}
    group = zarr.create_group(bucket / "x.zarr", attributes=attributes, **bucket.given)
    for name in "data", "indices", "indptr":
        group.create_array(name, data=getattr(x, name), chunks=(400,))
    assert_exact(PCA(3).fit(bucket.open()), x)


def test_another_fsspec_store(tmp_path):
    x, root = signal(100, 4), f"memory://{tmp_path.name}"
    to_zarr(x, f"{root}/x.zarr", chunks=30)
    PCA(2, checkpoint=f"{root}/work").fit(f"{root}/x.zarr").save(f"{root}/m.zarr")
    assert_exact(pca_dask.load(f"{root}/m.zarr"), x)


def test_one_lane_has_several_reads_under_way(bucket, monkeypatch):
    monkeypatch.setattr(lanes, "_WAVE_SECONDS", 100)
    x, together = signal(400, 6), threading.Barrier(3, timeout=60)
    bucket.put(x)

    def meet(method, path):
        if path.endswith(("c/1/0", "c/2/0", "c/3/0")) and method == "GET":
            together.wait()

    bucket.server.fault = meet
    with dask.config.set(num_workers=1):
        assert_exact(PCA(3, svd_solver="tsqr").fit(bucket.open()), x)
    assert not together.broken and bucket.count("GET", "x.zarr/c/") == 8


@pytest.mark.parametrize(
    ("status", "kind"), [(403, PermissionError), (500, StorageError), (404, StorageError)]
)
@pytest.mark.parametrize("wrap", [lambda array: array, da.from_zarr])
def test_a_failed_read_is_never_fill(status, kind, wrap, bucket):
    array = zarr.open_array(bucket.put(signal(400, 6)), mode="r", **bucket.given)
    with bucket.failing(status, "GET", "c/5/0"), pytest.raises(kind, match="c/5/0") as caught:
        PCA(3).fit(wrap(array))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("ending", ["x.zarr/zarr.json", ""])
def test_denied_metadata_or_listing_is_not_a_missing_store(ending, bucket):
    bucket.put(signal(100, 6))
    with bucket.failing(403, "GET", ending or bucket.name), pytest.raises(PermissionError):
        bucket.open()


def test_over_http_a_refusal_is_not_an_absent_chunk(bucket):
    x = signal(200, 6)
    bucket.put(x)
    for name in bucket.fs.find(bucket.name):
        bucket.fs.chmod(name, "public-read")
    url = f"{bucket.server.address}/{bucket.name}/x.zarr".replace("//", "//me:hunter2@")
    bucket.server.fault = lambda method, path: path.endswith((".zarray", ".zattrs")) and 404
    assert_exact(PCA(3).fit(url.replace("me:hunter2@", "")), x)
    with bucket.failing(403, "GET", "c/2/0"), pytest.raises(PermissionError, match="c/2/0"):
        pca_dask.open(url.replace("me:hunter2@", ""), fill_absent=True)
    with bucket.failing(403, "GET", ""), pytest.raises(PermissionError) as caught:
        pca_dask.open(url)
    assert "hunter2" not in str(caught.value)


def test_passing_errors_are_retried(bucket):
    x = signal(200, 6)
    bucket.put(x)
    with bucket.failing(500, "GET", "c/2/0", times=2):
        assert_exact(PCA(3).fit(bucket.open()), x)
    with bucket.failing(500, "PUT", "c/2/0", times=2):
        to_zarr(x, bucket / "s.zarr", chunks=50, **bucket.given)
    np.testing.assert_array_equal(bucket.read("s.zarr"), x)


def test_nothing_is_overwritten_or_put_inside_a_store(bucket):
    x = signal(100, 6)
    bucket.put(x)
    to_zarr(x, bucket / "s.zarr", **bucket.given)
    bucket.fs.pipe({bucket / "folder/c/0/0": b"mine", bucket / "file": b"mine"})
    before = bucket.contents()
    for name, words in ("s.zarr", "outlive"), ("folder", "did not write"), ("file", "did not"):
        with pytest.raises(FileExistsError, match=words):
            to_zarr(x, bucket / name, overwrite=True, **bucket.given)
    for url in bucket / "x.zarr/", bucket / "x.zarr/out", f"s3a://{bucket.name}":
        with pytest.raises(StorageError, match="the input"):
            to_zarr(bucket.open(), url, overwrite=True, **bucket.given)
    with pytest.raises(StorageError, match="inside the Zarr store"):
        to_zarr(x, bucket / "s.zarr/inner", **bucket.given)
    with pytest.raises(FileExistsError, match="did not write"):
        PCA(checkpoint=fsspec.get_mapper(bucket / "folder", **bucket.options)).fit(x)
    assert bucket.contents() == before


def test_a_failed_write_leaves_nothing_or_something_plainly_unfinished(bucket):
    x, url = signal(400, 6), bucket / "s.zarr"
    with bucket.failing(403, "PUT", "c/5/0"), pytest.raises(PermissionError):
        to_zarr(x, url, chunks=50, **bucket.given)
    assert not bucket.contents()
    refused = []

    def from_chunk_5_on(method, path):
        refused.extend([403] * path.endswith("c/5/0"))
        return refused and 403

    bucket.server.fault = from_chunk_5_on
    with pytest.raises(PermissionError):
        to_zarr(x, url, chunks=50, **bucket.given)
    bucket.server.fault = None
    with pytest.raises(StorageError, match="never finished"):
        bucket.open("s.zarr")
    with pytest.raises(FileExistsError, match="unfinished"):
        to_zarr(x[:60], url, chunks=50, **bucket.given)
    to_zarr(x[:60], url, chunks=50, overwrite=True, **bucket.given)
    assert sorted(bucket.contents()) == ["s.zarr/c/0/0", "s.zarr/c/1/0", "s.zarr/zarr.json"]


def test_a_run_stops_when_another_takes_its_output(bucket):
    def take_over(progress):
        if progress.done_bytes:
            bucket.fs.pipe(bucket / "s.zarr/written-by-pca-dask", b"{}")

    with pca_dask.progress(take_over), pytest.raises(StorageError, match="another run"):
        to_zarr(signal(400, 6), bucket / "s.zarr", chunks=50, **bucket.given)
    assert "s.zarr/zarr.json" not in bucket.contents()


@pytest.mark.parametrize(("method", "ending"), [("GET", "x.zarr/c/14/0"), ("PUT", "s.zarr/c/3/0")])
def test_a_stopped_command_resumes(method, ending, bucket, cli, tmp_path):
    x = signal(4000, 6)
    command = ["fit", bucket.put(x, 250), "-k", 3, "--checkpoint", bucket / "work", *bucket.flags]
    command += ["--model", bucket / "m.zarr", "--scores", bucket / "s.zarr"]
    with bucket.failing(403, method, ending):
        status, _, error = cli(*command)
    assert status == 1 and ending in error and SECRET not in f"{error}{bucket.contents()}"
    before = bucket.count("GET", "x.zarr/c/")
    assert cli(*command)[0] == 0
    assert bucket.count("GET", "x.zarr/c/") - before <= {"GET": 22, "PUT": 10}[method]  # of 32
    assert_exact(pca := pca_dask.load(bucket / "m.zarr", **bucket.given), x)
    np.testing.assert_allclose(bucket.read("s.zarr"), pca.transform(x), atol=1e-10)
    assert not any(name.startswith("work") for name in bucket.contents())


def test_the_other_commands(bucket, cli, store, tmp_path):
    x = signal(200, 6)
    url, model = bucket.put(x[:100]), bucket / "m.zarr"
    for command in (
        ["update", bucket / "a.zarr", url, "-k", 3],
        ["update", bucket / "b.zarr", store(x[100:]), "-k", 3],
        ["merge", bucket / "a.zarr", bucket / "b.zarr", "-o", model],
        ["info", model],
        ["transform", model, url, "-o", bucket / "s.zarr"],
        ["fit", url, "-k", 3, "--report", "r.html"],
    ):
        status, out, error = cli(*command, *bucket.flags)
        assert status == 0 and SECRET not in out + error
    assert SECRET not in (tmp_path / "r.html").read_text()
    assert_exact(pca_dask.load(model, **bucket.given), x)
    assert "nothing is overwritten" in cli("update", model, url, *bucket.flags)[2]
    assert "local path" in cli("fit", url, "--report", bucket / "r.html", *bucket.flags)[2]
    assert "without a URL" in cli("fit", store(x), *bucket.flags)[2]
