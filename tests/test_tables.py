"""Tables as people save them, their labels, and scores written beside those."""

import gzip
import json
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from oracle import assert_exact, signal
from pyarrow import parquet
from sklearn.datasets import load_iris
from sklearn.utils import estimator_checks

import pca_dask
from pca_dask import PCA, InputWarning, TruncatedSVD
from pca_dask.api import to_table
from pca_dask.cli import run
from pca_dask.readers import csv_file, csv_lines, open_source
from pca_dask.readers import parquet as parquet_reader
from pca_dask.readers.options import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::pca_dask.InputWarning")

X, NAMES = load_iris().data, ["sepal length", "sepal width", "petal length", "petal width"]
IRIS = pd.DataFrame(X, columns=NAMES).assign(species=np.repeat(["setosa", "versi", "virgi"], 50))


def text(frame=IRIS, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def with_line(number, line):
    lines = text().splitlines(keepends=True)
    return "".join([*lines[:number], line, *lines[number:]])


SAVED_AS = {
    "plain": text(),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" "),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "bom": "\ufeff" + text(),
    "quotes": text(quoting=1),
    "no final break": text().rstrip(),
    "title": "Iris, by Fisher\n\n" + text(),
    "padded title": "Iris,,,,\n,,,,\nRows:,150,,,\n" + text(),
    "comments": "# by,R,A,Fisher,himself\n# in 1936\n" + text(),
    "sep line": "sep=;\n" + text(sep=";"),
    "empty rows": with_line(70, "\n,,,,\n   \n") + ",,,,\n\n",
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separators in data only": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator in header only": text().replace("\n", ",\n", 1),
    "spaces before quotes": text(quoting=1).replace(",", ", "),
    "means": text() + "5.84,3.06,3.76,1.2,Average\n",
    "padded cells": text().replace(",", " , "),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "pandas index": text(index=True),
    "shuffled index": text(IRIS.set_axis(np.arange(150)[::-1] * 3), index=True),
    "r row names": text(index=True, index_label=False),
    "counter": text(IRIS.set_axis(range(1, 151)), index=True, index_label="Nr"),
    "ids": text(IRIS.set_axis(np.arange(150) * 7 % 150 + 842_302), index=True, index_label="ID"),
    "totals": text(IRIS[["species", *NAMES]]) + "Total,876.5,458.6,563.7,179.9\n\n",
    "totals and means": text() + "876.5,458.6,563.7,179.9,Sum\n5.84,3.06,3.76,1.2,Mean\n",
    "dates": text(IRIS.assign(day=pd.date_range("2020-01-01", periods=150))),
    "breaks and quotes in labels": text(IRIS.assign(species='a,\n"b"\n\n1')),
    "inch marks": text().replace("setosa", 'a 5" pot', 7),
    "no header": text(header=False),
    "no header, bom": "\ufeff" + text(header=False),
    "no header, decimal commas": text(IRIS[NAMES], header=False, sep=";", decimal=","),
    "no header, title": "Iris\n" + text(header=False),
    "no header, aligned": "".join(f"  {a:6}{b:6}{c:6}{d:6} \n" for a, b, c, d in X),
    "no names, pandas": text(pd.DataFrame(X)),
    "no names, pandas index": text(pd.DataFrame(X), index=True),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(csv_file, "_MOST_CHUNK_BYTES", 900)
    monkeypatch.setattr(csv_lines, "_SCAN_BYTES", 700)
    monkeypatch.setattr(parquet_reader, "_BATCH_BYTES", 500)


@pytest.fixture
def csv(tmp_path):
    def write(content, name="x.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


def values(data, **options):
    return np.asarray(pca_dask.open(data, **options))


@pytest.mark.parametrize("way", SAVED_AS)
def test_iris_as_people_save_it(way, csv, small_bands):
    np.testing.assert_array_equal(values(csv(SAVED_AS[way])), X)
    pca = PCA().fit("x.csv")
    assert_exact(pca, X)
    if not way.startswith("no "):
        assert list(pca.feature_names_in_) == NAMES


def test_gzip_in_several_members(csv):
    data = text().encode()
    name = csv(gzip.compress(data[:1000]) + gzip.compress(data[1000:]), "x.csv.gz")
    np.testing.assert_array_equal(values(name), X)


def test_a_fraction_after_many_whole_numbers(csv, monkeypatch):
    monkeypatch.setattr(csv_file, "_MOST_CHUNK_BYTES", 1e6)
    assert values(csv("a,b\n" + "7,2\n3,1\n" * 30_000 + "0.4,1\n"))[-1, 0] == 0.4


def test_a_header_of_numbers(csv, capsys):
    warnings.simplefilter("default", InputWarning)
    spectra = signal(40, 3)
    csv(text(pd.DataFrame(spectra, columns=[400, 410, 420])))
    for flags, n_samples, says in (
        ([], 40, "taken as the header"),
        (["--header"], 40, "first row is the header"),
        (["--no-header"], 41, "no header"),
    ):
        assert run(["fit", "x.csv", "--json", *flags]) == 0
        facts = json.loads(capsys.readouterr().out)
        assert facts["n_samples"] == n_samples
        assert says in " ".join(facts["notes"])
    with pytest.raises(ValueError, match="--header or --no-header"):
        values(csv(text(pd.DataFrame(signal(40, 3) * 0.1 + [3, 1, 2], columns=[1, 2, 3]))))


@pytest.mark.parametrize("row", [1, 2, 140])
@pytest.mark.parametrize("cell", ["oops", "#DIV/0!", '"1,234.5"', "12%", "<0.1"])
def test_a_stray_cell_is_refused_by_name(row, cell, csv):
    csv(with_line(row, f"5.0,{cell},1.0,0.2,setosa\n"))
    with pytest.raises(ValueError, match=rf"'sepal width' has .* in row {row} .*--exclude"):
        PCA().fit("x.csv")
    assert values("x.csv", exclude=["sepal width"]).shape == (151, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,234;2\n5,678;3\n", r"'a' has '1,234'.*--decimal"),
        ("a;b\n1,5;2.5\n2,5;3.5\n", r"'a' has '1,5'"),
        ("a,b\n$1,2\n$3,5\n", r"'a' has '\$1'"),
        (with_line(1, "cm,cm,cm,cm,\n"), "'sepal length' has 'cm' in row 1"),
        (with_line(99, "1.0,2.0\n"), r"row 99: Expected 5 columns, got 2: 1\.0,2\.0"),
        ("1,2\n" + text(header=False), "got 2: 1,2"),
        ("5.1,oops,1.4,0.2,a\n" + text(header=False), "oops"),
        ("#DIV/0!,3.5,1.4,0.2,a\n" + text(header=False), "#DIV/0!"),
        ("a,b\n" + "?,1\n" * 8 + "1.5,2\n", "'a' has '\\?'"),
        ("land,2000,2001,2002\n" + "a,10,3000,20\nb,5000,7,9000\n" * 9, "--header or"),
        ("7157,672,1956,348,gene\n" + text(header=False), "--header or"),
        ("a,b\n", "no rows"),
        (text().replace(",species", ""), "header .* has 4 cells, and its rows have 5"),
        ("6,3,4,1,kind\n" + text(header=False), "--header or"),
        ("a,b\n1,1.5D+03\n2,2.5D+03\n", "'b' has '1.5D"),
        ('"Iris\n' + text(), "quote that is never closed"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("", "empty"),
        (text().encode("utf-16"), "UTF-8"),
        ("a,b,\n" + "1.5,2,\n" * 1200 + "1,2,3\n", "last column"),
    ],
    ids=range(20),
)
def test_what_cannot_be_read_says_why(content, message, csv):
    with pytest.raises(ValueError, match=message):
        PCA().fit(csv(content))


def test_options_settle_what_is_ambiguous(csv):
    csv("a;b\n1,234;2\n5,678;3\n")
    np.testing.assert_array_equal(values("x.csv", decimal=","), [[1.234, 2], [5.678, 3]])
    np.testing.assert_array_equal(values(csv("1:2\n4:3\n"), separator=":"), [[1, 2], [4, 3]])


def test_missing_cells_and_truth_values(csv):
    csv("a,b,c\n1.5,NA,True\n,2, false\n3, n/a,\n")
    expected = [[1.5, np.nan, 1], [np.nan, 2, 0], [3, np.nan, np.nan]]
    np.testing.assert_array_equal(values("x.csv"), expected)
    with pytest.raises(ValueError, match="missing='mean'"):
        PCA().fit("x.csv")


@pytest.fixture(params=["csv", "parquet", "folder", "pandas", "dask", "arrow"])
def table(request, csv):
    def make(frame):
        if request.param == "csv":
            return csv(text(frame))
        if request.param == "parquet":
            frame.to_parquet("x.parquet", row_group_size=64)
            return "x.parquet"
        if request.param == "folder":
            dd.from_pandas(frame, 12).to_parquet("parts", overwrite=True)
            return "parts"
        if request.param == "arrow":
            return pa.Table.from_pandas(frame)
        return frame if request.param == "pandas" else dd.from_pandas(frame, 4)

    return make


def test_labels_are_not_features_and_the_run_says_so(table, small_bands):
    data = table(IRIS.assign(day=pd.date_range("2020-01-01", periods=150)).reset_index())
    with pytest.warns(InputWarning, match="row labels.*'index', 'species', 'day'"):
        pca = PCA(2).fit(data)
    assert_exact(pca, X)
    assert list(pca.feature_names_in_) == NAMES
    with warnings.catch_warnings(action="error", category=InputWarning):
        np.testing.assert_allclose(pca.transform(data), pca.transform(X), atol=1e-12)


def test_columns_and_exclude(table):
    data = table(IRIS)
    assert_exact(PCA().fit(pca_dask.open(data, columns=[NAMES[3], NAMES[0]])), X[:, [3, 0]])
    assert_exact(PCA().fit(pca_dask.open(data, exclude=NAMES[1])), X[:, [0, 2, 3]])
    with pytest.raises(ValueError, match=r"no column 'petals'.*'sepal length'"):
        pca_dask.open(data, columns=["petals"])
    with pytest.raises(ValueError, match="'species' has 'setosa'"):
        PCA().fit(pca_dask.open(data, columns=[NAMES[0], "species"]))


def test_names_are_saved_and_checked(table):
    PCA(2).fit(table(IRIS)).save("model")
    pca = pca_dask.load("model")
    with pytest.raises(ValueError, match="same order"):
        pca.transform(table(IRIS[NAMES[::-1]]))
    with pytest.raises(ValueError, match="now missing:\n- sepal length"):
        pca.transform(table(IRIS[NAMES[1:]]))


def test_a_stray_word_in_any_table(table):
    frame = IRIS.astype({NAMES[1]: str})
    frame.loc[3, NAMES[1]] = "oops"
    with pytest.raises(ValueError, match="'sepal width' has 'oops'"):
        PCA().fit(table(frame))


def test_nullable_and_mixed_columns(table):
    frame = pd.DataFrame(
        {"a": pd.array([4, None, 3], "Int64"), "b": [True, False, True], "c": np.float32([1, 2, 4])}
    )
    pca = PCA(missing="mean").fit(table(frame))
    np.testing.assert_allclose(pca.mean_, [3.5, 2 / 3, 7 / 3])


def test_what_was_decided_at_the_fit_stands_for_new_rows(csv):
    counted = IRIS.reset_index(names="n")
    pca = PCA(2).fit(csv(text(counted)))
    np.testing.assert_allclose(pca.transform(csv(text(counted[70:73]))), pca.transform(X[70:73]))
    pca = PCA(2).fit(pca_dask.open(counted, columns=["n", *NAMES]))
    assert pca.transform(counted).shape == (150, 2)


def test_numbers_held_as_text_are_refused_until_chosen():
    frame = IRIS.astype({NAMES[1]: str})
    frame.to_parquet("x.parquet")
    for data in (frame, "x.parquet"):
        with pytest.raises(ValueError, match="'sepal width' holds numbers as text"):
            PCA().fit(data)
        np.testing.assert_array_equal(values(data, columns=NAMES), X)


def test_a_wide_parquet_file_is_read_a_few_columns_at_a_time(monkeypatch, solver, small_bands):
    monkeypatch.setattr(parquet_reader, "_MOST_DECODER_BYTES", 0)
    monkeypatch.setattr(parquet_reader, "_LONG_COLUMN", 18)
    monkeypatch.setattr(parquet_reader, "_RUN_DECODER_BYTES", 5e5)
    x = signal(100, 14)
    pd.DataFrame(x).to_parquet("x.parquet", row_group_size=64)
    assert open_source("x.parquet").layout.chunk_shape == (64, 3)
    assert_exact(PCA(3, svd_solver=solver).fit("x.parquet"), x)


def test_a_parquet_column_of_vectors():
    pd.DataFrame({"text": IRIS.species, "vector": list(np.float32(X))}).to_parquet("x.parquet")
    assert values("x.parquet").dtype == np.float32
    np.testing.assert_array_equal(values("x.parquet"), np.float32(X))
    pd.DataFrame({"vector": [[1.0, 2], [1.0], [3.0, 4, 5]]}).to_parquet("x.parquet")
    with pytest.raises(ValueError, match="'vector' differ in length"):
        values("x.parquet")


def test_a_frame_in_memory_gives_results_in_memory():
    frame = IRIS[NAMES].set_axis(range(300, 0, -2))
    assert isinstance(PCA(2).fit_transform(frame), np.ndarray)
    scores = PCA(2).set_output(transform="pandas").fit_transform(frame)
    assert list(scores.columns) == ["pca0", "pca1"]
    assert scores.index.equals(frame.index)
    assert not hasattr(PCA(2).fit(pd.DataFrame(X)), "feature_names_in_")
    assert_exact(PCA().fit(dd.from_pandas(frame[:4].iloc[:, :3], 2)), frame[:4].values[:, :3])


@pytest.mark.parametrize("estimator", [PCA(2), TruncatedSVD(2)])
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_scikit_learns_checks_on_frames(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize("out", ["s.csv", "s.tsv", "s.parquet"])
@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "part-*.csv"])
def test_scores_are_written_with_their_labels(name, out, csv, small_bands):
    frame = IRIS.assign(y=np.arange(150) % 3 - 1).set_axis(pd.RangeIndex(150).astype(str) + "a")
    frame.rename_axis("id").to_parquet("x.parquet", row_group_size=64)
    for part, rows in {"x": frame, "part-1": frame[:70], "part-2": frame[70:]}.items():
        csv(text(rows, index=True, index_label="id"), f"{part}.csv")
    assert run(["fit", name, "--exclude", "y", "--model", "m", "--scores", out]) == 0
    assert run(["transform", "m", name, "-o", out]) == 1
    assert run(["transform", "m", name, "-o", out, "--overwrite"]) == 0
    separator = {"s.csv": ",", "s.tsv": "\t"}.get(out)
    scores = pd.read_csv(out, sep=separator) if separator else pd.read_parquet(out)
    assert list(scores.id) == list(frame.index)
    assert list(scores.species) == list(frame.species)
    assert list(scores.y.astype(int)) == list(frame.y)
    np.testing.assert_allclose(scores.iloc[:, 3:], PCA().fit_transform(X), atol=1e-12)
    assert run(["reconstruct", "m", out, "-o", "r.parquet"]) == 0
    np.testing.assert_allclose(pd.read_parquet("r.parquet")[NAMES], X)


def test_convert_keeps_the_names_and_can_be_run_again(csv):
    for flags in ([], ["--overwrite"]):
        assert run(["convert", csv(text()), "-o", "x.zarr", *flags]) == 0
    assert list(PCA().fit("x.zarr").feature_names_in_) == NAMES


def test_labels_stay_text_in_a_spreadsheet():
    labels = ["=1+1", "@SUM(A1)", "-a", "-1.5", " +x", 'a,"b"\nc']
    frame = pd.DataFrame({"=name": labels, "pca0": "z", "a": X[:6, 0], "b": X[:6, 1]})
    frame.to_parquet("x.parquet")
    for out in ("s.csv", "s.parquet"):
        to_table(PCA().fit_transform("x.parquet"), out)
    written = pd.read_csv("s.csv")
    assert list(written.columns) == ["'=name", "pca0 (label)", "pca0", "pca1"]
    assert list(written["'=name"]) == ["'=1+1", "'@SUM(A1)", "'-a", "-1.5", "' +x", 'a,"b"\nc']
    assert parquet.read_table("s.parquet")["=name"].to_pylist() == labels


@pytest.mark.parametrize("name", ["mine.csv", "mine.parquet"])
def test_a_table_never_replaces_what_is_not_ours(name, csv, tmp_path):
    IRIS.to_csv(name) if name.endswith("csv") else IRIS.to_parquet(name)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(FileExistsError, match="never"):
        to_table(X, name, overwrite=True)
    with pytest.raises(OSError, match="is the input"):
        to_table(PCA().fit_transform(name), name, overwrite=True)
    assert (tmp_path / name).read_bytes() == before


def test_a_failed_write_leaves_the_old_table(csv, tmp_path, small_bands):
    pca = PCA(2).fit(csv(text()))
    to_table(pca.transform("x.csv"), "s.csv")
    before = (tmp_path / "s.csv").read_bytes()
    with pytest.raises(ValueError, match="oops"):
        to_table(pca.transform(csv(with_line(149, "1,oops,1,1,a\n"))), "s.csv", overwrite=True)
    assert (tmp_path / "s.csv").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s.csv", "x.csv"]


def test_a_frame_keeps_its_index_as_labels():
    source = open_source(IRIS.set_axis(range(300, 0, -2)), ReadOptions())
    labels = source.label_reader()(slice(1, 3))
    assert {name: list(column) for name, column in labels.items()} == {
        "index": [298, 296],
        "species": ["setosa", "setosa"],
    }


def test_a_gap_is_named_by_its_column(table):
    holed = IRIS[["species", *NAMES]].copy()
    holed.loc[70, "petal length"] = np.nan
    pca = PCA(2).fit(table(IRIS))
    with pytest.raises(ValueError, match=r"row 70\b.*, column 'petal length'"):
        PCA().fit(table(holed))
    with pytest.raises(ValueError, match="column 'petal length'"):
        np.asarray(pca.transform(table(holed)))


@pytest.mark.parametrize("out", ["s.csv", "s.parquet"])
def test_the_labels_of_a_dask_frame_follow_its_scores(out):
    frame = IRIS.assign(y=np.arange(150) * 7 % 150)
    lazy = dd.from_pandas(frame, 5)
    lazy = lazy.query("index >= 40").shuffle("y")
    opened = pca_dask.open(lazy, exclude="y")
    pca = PCA().fit(opened)
    for data in (lazy, opened):
        to_table(pca.transform(data), out, overwrite=True)
        scores = (pd.read_csv if out == "s.csv" else pd.read_parquet)(out).sort_values("index")
        assert list(scores.columns[:4]) == ["index", "species", "y", "pca0"]
        assert scores[["species", "y"]].values.tolist() == frame[40:].iloc[:, 4:].values.tolist()
        np.testing.assert_allclose(scores.iloc[:, 3:], pca.transform(X[40:]), atol=1e-12)
    changed = pca.transform(lazy).compute_chunk_sizes()
    changed[:, 0] = 0
    to_table(changed, out, overwrite=True)
    assert not (pd.read_csv if out == "s.csv" else pd.read_parquet)(out).pca0.any()


def test_a_last_row_named_total_is_data_unless_it_holds_the_sums(csv):
    firms = "firm,a,b\nShell,1,20\nBP,2,50\nEni,4,10\n"
    assert values(csv(firms + "Total,3,30\n")).shape == (4, 2)
    with pytest.warns(InputWarning, match="of totals"):
        assert values(csv(firms + '"Grand total",7,\n')).shape == (3, 2)


@pytest.mark.parametrize(
    "rows",
    [
        "2019,1009,Good\n2021,1021,Poor\n2020,1011,Good\n2022,1019,Average\n",
        "1,10,Average\n2,20,Good\n3,30,Poor\n2,20,Average\n",
        "7,1,Good\n7,5,Poor\n7,9,Good\n7,2,Average\n",
    ],
)
def test_a_last_row_graded_average_is_data(rows, csv):
    assert values(csv("a,b,grade\n" + rows)).shape == (4, 2)


def test_totals_are_skipped_in_a_weight_column_that_has_none(csv, capsys):
    csv("firm,a,b,w\nShell,1,20,2\nBP,2,50,1\nEni,4,10,3\nTotal,7,80,\n")
    assert run(["fit", "x.csv", "--weight-column", "w", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_samples"] == 6


def test_the_top_of_a_ranking_is_not_taken_for_a_header(csv):
    ranking = "".join(f"{9000 // rank**2},{700 // rank**2}\n" for rank in range(1, 20))
    with pytest.raises(ValueError, match="--header or --no-header"):
        values(csv(ranking))
    assert values(csv(text(pd.DataFrame(X[:, :2], columns=[2019, 2020])))).shape == (150, 2)


def test_a_models_names_are_a_header_whatever_they_look_like(csv):
    frame = pd.DataFrame(X, columns=[5, 3, 4, 1])
    pca = PCA(2).fit(pca_dask.open(csv(text(frame)), header=True))
    np.testing.assert_allclose(pca.transform(csv(text(frame[:3]))), pca.transform(X[:3]))


def test_a_bad_cell_in_one_of_many_files_names_the_file(csv):
    csv(text(), "part-1.csv")
    csv(with_line(9, "5.0,oops,1.0,0.2,setosa\n"), "part-2.csv")
    with pytest.raises(ValueError, match=r"'oops' in row 9 of the data in .*part-2\.csv"):
        PCA().fit("part-*.csv")
    csv(with_line(9, "5.0,,1.0,0.2,setosa\n"), "part-2.csv")
    with pytest.raises(ValueError, match=r"row 158, which is row 8 of .*part-2\.csv"):
        PCA().fit("part-*.csv")


def test_parts_may_be_empty_and_one_named_twice_is_noted(csv):
    for part, rows in enumerate((IRIS[:70], IRIS[:0], IRIS[70:])):
        csv(text(rows), f"part-{part}.csv")
    np.testing.assert_array_equal(values("part-*.csv"), X)
    with pytest.warns(InputWarning, match=r"part-2\.csv is named 2 times"):
        values(["part-*.csv", "./part-2.csv"])
    with pytest.raises(OSError, match=r"pass '\*\.csv'"):
        values(".")


def test_tensors_and_numbers_that_begin_late_are_features():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(150, 2, 2))
    parquet.write_table(pa.table({"e": tensors}), "x.parquet")
    np.testing.assert_array_equal(values("x.parquet"), X)
    late = pd.DataFrame({"a": 0.5, "b": pd.Series([None] * 1100 + [1.5], dtype=object)})
    assert values(late)[-1].tolist() == [0.5, 1.5]


def test_a_dask_frame_that_is_sorted_or_merged_keeps_every_row():
    lazy = dd.from_pandas(IRIS.assign(key=np.arange(150) * 7 % 150), 10)
    assert_exact(PCA().fit(lazy.set_index("key")), X)
    assert_exact(PCA().fit(lazy.merge(lazy[["key"]], on="key")[NAMES]), X)
