"""The page: what it says, where it may go, and the commands that write it."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from distributed import Client
from scipy import sparse

import pca_dask
from pca_dask import PCA, plot
from pca_dask.cli import run

HOSTILE = "<script>alert(1)</script>&\"'$\\x$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.pictures, self.tables, self.text = set(), {}, {}, ""
        self._open = None
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._open, found = tag, dict(attributes)
        assert "href" not in found and ("src" in found) == (tag == "img")
        if tag == "img":
            svg = unquote_to_bytes(found["src"].removeprefix("data:image/svg+xml,"))
            words = ElementTree.fromstring(svg).iterfind(".//{*}text")
            self.pictures[found["alt"]] = ["".join(word.itertext()) for word in words]
        elif tag == "tr":
            self._table.append([])
        elif tag in ("td", "th"):
            self._table[-1].append("")

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, text):
        self.text += text
        if self._open in ("caption", "summary"):
            self._table = self.tables[text] = []
        elif self._open in ("td", "th"):
            self._table[-1][-1] += text

    def worst(self):
        header, *rows = self.tables["Largest reconstruction error"]
        return dict(zip(header, zip(*rows, strict=True), strict=True))


@pytest.fixture(scope="module")
def x():
    """Two strong directions, and row 123 far from both in column 4."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 2)) @ rng.normal(0, 5, (2, 6)) + rng.normal(size=(300, 6))
    values[123, 4] += 25
    return values


@pytest.fixture
def files(x, tmp_path, monkeypatch):
    """A folder with x.zarr and model.zarr, as the working directory."""
    monkeypatch.chdir(tmp_path)
    pca_dask.to_zarr(x, "x.zarr", chunks=64)
    PCA(2).fit(x).save("model.zarr")
    return tmp_path


def report(*arguments):
    return run(["report", "model.zarr", *arguments])


def test_the_page_gives_the_model_and_the_worst_rows(files, x, capsys):
    assert report("x.zarr", "-o", "new/r.html", "--json") == 0
    assert json.loads(capsys.readouterr().out)["report"] == "new/r.html"
    page, pca = Page("new/r.html"), pca_dask.load("model.zarr")
    variances = [float(row[1]) for row in page.tables["Every component"][1:]]
    np.testing.assert_allclose(variances, pca.explained_variance_, rtol=1e-5)
    errors, worst = pca.reconstruction_error(x), page.worst()
    assert list(map(int, worst["row"])) == np.argsort(-errors)[:10].tolist()
    assert float(worst["error"][0]) == pytest.approx(errors[123], rel=1e-3)
    assert worst["largest in"][0] == "column 4"
    assert "Scores on PC1 and PC2" in page.pictures and str(files) not in page.text


def test_a_model_alone_makes_a_page(files):
    assert report("-o", "r.html") == 0
    assert "Scores" not in Page("r.html").text and "Accuracy" in Page("r.html").text


def test_fit_writes_a_page_with_the_plan(files):
    assert run(["fit", "x.zarr", "--report", "r.html"]) == 0
    page = Page("r.html")
    assert "300 x 6 float64" in page.text and "the fastest that fits" in page.text
    assert "All of them would rebuild it exactly" in page.text


@pytest.mark.filterwarnings("ignore::pca_dask.InputWarning")
def test_names_and_labels_stay_text(x, tmp_path):
    table = pd.DataFrame(x, columns=[*"abcd", HOSTILE, "日本語"])
    table[f"<i>{HOSTILE}"] = ["_<b>$a$", "plain"] * 150
    plot.report(PCA(2).fit(table), tmp_path / "r.html", table, title=HOSTILE + "\udcff")
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "b", "i"}
    assert page.worst()["largest in"][0] == HOSTILE and HOSTILE in page.text
    assert "_<b>$a$" in page.pictures["Scores on PC1 and PC2"]
    assert "日本語" in page.pictures["The largest loadings of PC1"]


def with_gaps(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 17 == 0, np.nan, x)


def as_field(x):
    values = np.where(np.arange(6) == 1, np.nan, x).reshape(-1, 2, 3)
    return xr.DataArray(values, {"lat": [1, 2], "lon": [5, 6, 7]}, ("time", "lat", "lon"))


def as_spectra(x):
    return pd.DataFrame(np.tile(x, 10), columns=[str(400 + i) for i in range(60)])


@pytest.mark.parametrize(
    ("estimator", "settings", "change", "picture"),
    [
        ("PCA", {"n_components": 1}, np.asarray, "Scores on PC1"),
        ("PCA", {}, lambda x: x[:, :1], "Scores on PC1"),
        ("PCA", {}, lambda x: x[:2], "Scores on PC1"),
        ("PCA", {"whiten": True}, np.zeros_like, "Scores on PC1"),
        ("PCA", {"missing": "mean"}, lambda x: with_gaps(x)[:, 1:3], "The principal directions"),
        ("PCA", {"n_components": 3}, lambda x: x * 1e160, "Scores on PC1 and PC3"),
        ("PCA", {"n_components": 2}, as_field, "The worst rows and their reconstructions"),
        ("PCA", {"n_components": 2}, as_spectra, "mean"),
        ("TruncatedSVD", {"n_components": 4}, sparse.csr_array, "Scores on PC3 and PC4"),
        ("IncrementalPCA", {"n_components": 2}, np.asarray, "Scores on PC1 and PC2"),
        ("CCIPCA", {"n_components": 2}, np.float32, "Scores on PC1 and PC2"),
    ],
)
def test_the_pictures_suit_the_data(estimator, settings, change, picture, x, tmp_path):
    data = change(x)
    plot.report(getattr(pca_dask, estimator)(**settings).fit(data), tmp_path / "r.html", data)
    page = Page(tmp_path / "r.html")
    assert picture in page.pictures and "nan" not in page.text.split()


def test_a_table_is_coloured_by_its_classes_and_rows_are_named(files, x):
    table = pd.DataFrame(x, columns=list("abcdef"))
    table.insert(0, "id", [f"sample {i}" for i in range(300)])
    table.assign(kind=["cat", "dog"] * 150).to_csv("x.csv", index=False)
    assert report("x.csv", "-o", "r.html") == 0
    page = Page("r.html")
    assert (page.worst()["id"][0], page.worst()["kind"][0]) == ("sample 123", "dog")
    assert {"kind", "cat", "dog"} < set(page.pictures["Scores on PC1 and PC2"])


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        (["x.zarr"], "y.npy"),
        (["x.zarr"], "both.zarr/y"),
        (["both.zarr", "--key", "x"], "y"),
        (["both.npz", "--key", "x"], "y"),
        (["x.parquet", "--exclude", "y"], "y"),
        (["x.h5ad"], "y"),
    ],
)
def test_color_by(data, labels, files, x):
    y = np.arange(300) % 2 + 7000
    np.save("y.npy", y)
    np.savez("both.npz", x=x, y=y)
    zarr.save_group("both.zarr", x=x, y=y)
    pd.DataFrame(x, columns=list("abcdef")).assign(y=y).to_parquet("x.parquet")
    obs = pd.DataFrame({"y": pd.Categorical(y)}, pd.Index(map(str, range(300)), object))
    anndata.AnnData(x, obs).write_h5ad("x.h5ad")
    assert report(*data, "-o", "r.html", "--color-by", labels) == 0
    page = Page("r.html")
    assert {"7000", "7001"} < set(page.pictures["Scores on PC1 and PC2"])
    assert page.worst()["y"][0] == "7001"


def test_a_field_is_coloured_by_time_and_its_cells_are_named(x, tmp_path):
    field = as_field(x).assign_coords(time=pd.date_range("2001-01-01", periods=300))
    plot.report(PCA(2).fit(field), tmp_path / "r.html", field)
    page = Page(tmp_path / "r.html")
    assert (page.worst()["time"][0], page.worst()["largest in"][0]) == (
        "2001-05-04",
        "lat 2, lon 6",
    )
    assert "time" in page.pictures["Scores on PC1 and PC2"]


def test_lazy_labels(x, tmp_path):
    plot.report(PCA(2).fit(x), tmp_path / "r.html", x, da.arange(300, chunks=70) % 2)
    assert Page(tmp_path / "r.html").worst()["label"][0] == "1"


def test_large_images_that_do_not_compress_make_a_small_page(tmp_path):
    noise = np.random.default_rng(1).integers(256, size=(14, 300, 300, 3), dtype=np.uint8)
    plot.report(PCA(11).fit(noise), tmp_path / "r.html", noise)
    assert (tmp_path / "r.html").stat().st_size < 5e6


def test_a_cluster_writes_the_same_page(files):
    np.save("y.npy", np.arange(300) % 2)
    arguments = "x.zarr", "--color-by", "y.npy", "--image-shape", "2x3", "-o"
    assert report(*arguments, "threads.html") == 0
    local = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=1, threads_per_worker=2, **local) as client:
        assert report(*arguments, "cluster.html", "--scheduler", client.scheduler.address) == 0
    here, there = Page("threads.html"), Page("cluster.html")
    assert (here.tables, here.pictures) == (there.tables, there.pictures)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("report model.zarr -o mine.html --overwrite", "never overwritten"),
        ("report model.zarr -o folder --overwrite", "never overwritten"),
        ("report model.zarr -o model.zarr/r.html", "is inside"),
        ("report model.zarr x.zarr -o link --overwrite", "is the input"),
        ("report model.zarr x.zarr -o x.zarr/zarr.json --overwrite", "is inside the input"),
        ("report model.zarr -o mine.html/r.html", "not a writable folder"),
        ("report model.zarr -o memory://r.html", "local path"),
        ("report model.zarr x.zarr -o r.html --color-by absent", "neither a file nor"),
        ("report model.zarr x.zarr -o r.html --color-by x.zarr", "one label for each"),
        ("report model.zarr x.zarr -o r.html --color-by mine.html", ".npy file or a Zarr array"),
        ("report model.zarr -o r.html --color-by y", "needs an INPUT"),
        ("report model.zarr -o r.html --image-shape 5x5", "row of 6 features"),
        ("report model.zarr -o r.html --image-shape wide", "such as 28x28"),
        ("fit x.zarr --model m --report m", "is the model"),
        ("fit x.zarr --scores s --report s/r.html", "is inside the scores"),
        ("fit x.zarr --model m --report mine.html", "never overwritten"),
        ("fit x.zarr --model m --report r.html --memory-limit 10MB", "to draw them needs"),
        ("fit x.zarr --model m --report r.html --color-by absent", "neither a file nor"),
        ("fit x.zarr --scores y.zarr --report r --color-by y.zarr --overwrite", "is the labels"),
        ("fit x.zarr --model m --color-by y", "need --report"),
    ],
)
def test_refusals_change_nothing(arguments, words, files, capsys):
    Path("mine.html").write_text("<!DOCTYPE html>\n<p>mine</p>")
    Path("folder").mkdir()
    pca_dask.to_zarr(np.zeros(300), "y.zarr")
    Path("link").symlink_to("x.zarr")
    before = contents(files)
    assert run(arguments.split()) != 0
    assert words in capsys.readouterr().err
    assert contents(files) == before


def test_our_report_is_replaced_only_when_asked_and_only_whole(files, capsys, monkeypatch):
    assert report("-o", "r.html") == 0
    before = contents(files)
    assert report("x.zarr", "-o", "r.html") == 1
    assert "--overwrite" in capsys.readouterr().err

    def full_disk(path):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("pca_dask.storage.table_file.flush", full_disk)
        assert report("x.zarr", "-o", "r.html", "--overwrite") == 1
    assert contents(files) == before
    assert report("x.zarr", "-o", "r.html", "--overwrite") == 0
    assert "Scores" in Page("r.html").text


def test_a_missing_matplotlib_stops_the_fit_before_it_starts(files, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert run(["fit", "x.zarr", "--model", "m", "--report", "r.html"]) == 1
    assert "pca-dask[plot]" in capsys.readouterr().err and not Path("m").exists()


def test_the_command_imports_only_what_it_needs(files):
    code = """
import sys
from pca_dask.cli import run
assert not {"numpy", "matplotlib"} & set(sys.modules)
assert run(["report", "model.zarr", "x.zarr", "-o", "r.html"]) == 0
assert not {"sklearn", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
