import json
import os
import pty
import signal as signals
import subprocess
import sys
import termios

import numpy as np
import pytest
import zarr
from oracle import signal

import pca_dask
from pca_dask import PCA
from pca_dask.fitting import fit as fitting


def test_fit_transform_reconstruct_info(cli, store):
    x = signal(300, 30)
    path, expected = store(x), PCA(0.95, standardize=True, whiten=True).fit(x)
    fit = "fit", path, "-k", "0.95", "--standardize", "--whiten"
    status, out, err = cli(*fit, "--model", "m.zarr", "--scores", "s.zarr")
    assert (status, err) == (0, "")
    assert f"{expected.n_components_} components of 300 x 30" in out
    assert f"{expected.explained_variance_ratio_[0]:.2%}" in out
    assert cli("transform", "m.zarr", path, "-o", "t.zarr")[0] == 0
    assert cli("reconstruct", "m.zarr", "t.zarr", "-o", "r.zarr")[0] == 0
    scores = expected.transform(x)
    for name, values in ("s", scores), ("t", scores), ("r", expected.inverse_transform(scores)):
        np.testing.assert_allclose(zarr.open_array(f"{name}.zarr")[:], values, atol=1e-8)
    np.testing.assert_allclose(pca_dask.load("m.zarr").transform(x), scores, atol=1e-8)
    info = json.loads(cli("info", "m.zarr", "--json")[1])
    np.testing.assert_allclose(info["explained_variance"], expected.explained_variance_)


@pytest.mark.parametrize(("text", "k"), [("3", 3), ("50%", 0.5), ("ALL", None), ("mle", "mle")])
def test_ways_to_give_k(text, k, cli, store):
    x = signal(100, 8)
    facts = json.loads(cli("fit", store(x), "-k", text, "--json")[1])
    assert facts["n_components"] == PCA(k).fit(x).n_components_


def test_plan(cli, store):
    path = store(signal(100, 8))
    facts = json.loads(
        cli("plan", path, "-k", 2, "--solver", "tsqr", "--memory-limit", "1GB", "--json")[1]
    )
    assert (facts["solver"], facts["passes"], facts["memory_limit"]) == ("tsqr", 1, 10**9)
    assert "100 x 8 float64" in cli("plan", path)[1]


def test_notes_go_to_stderr_and_into_json(cli, store):
    x = signal(20, 4)
    x[:10, :2] = 0
    _, out, err = cli("fit", store(x, (10, 2)), "--json")
    assert "1 of 4 chunks" in err and "1 of 4 chunks" in json.loads(out)["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fit", "no\x1bcpe.zarr"], 1, r"no\x1bcpe.zarr does not exist"),
        (["fit", "x0.zarr", "-k", "9"], 1, "n_components=9"),
        (["fit", "x0.zarr", "-k", "1.5"], 2, "'1.5' is not a count"),
        (["fit", "x0.zarr", "--memory-limit", "1kB"], 1, "needs"),
        (["fit", "x0.zarr", "--memory-limit", "plenty"], 1, "'plenty'"),
        (["info", "x0.zarr"], 1, "not a model"),
        (["fir"], 2, "No such command"),
    ],
)
def test_errors_take_one_line(arguments, status, message, cli, store):
    store(signal(20, 4))
    result, out, err = cli(*arguments)
    assert (result, out, err.count("\n")) == (status, "", 1)
    assert message in err


@pytest.mark.parametrize(
    "outputs",
    [
        ["--scores", "x0.zarr", "--overwrite"],
        ["--model", "x0.zarr/m"],
        ["--model", "taken", "--overwrite"],
        ["--model", "taken/file/m.zarr"],
        ["--model", "same.zarr", "--scores", "same.zarr"],
        ["--model", "m.zarr", "--scores", "m.zarr/s.zarr"],
        ["--scores", "taken/s.zarr"],
    ],
)
def test_outputs_are_checked_before_the_fit(outputs, cli, store, tmp_path, monkeypatch):
    store(signal(20, 4))
    (tmp_path / "taken/s.zarr.partial/theirs").mkdir(parents=True)
    (tmp_path / "taken/file").touch()
    monkeypatch.setattr(fitting, "fit", lambda *_, **__: pytest.fail("the fit started"))
    assert cli("fit", "x0.zarr", *outputs)[0] == 1


NEVER = "sklearn pandas dask.array distributed matplotlib numba xarray h5py tqdm scipy.special"


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", "numpy scipy dask zarr"),
        ("info m.zarr", "scipy dask pyarrow"),
        ("plan x.npy", "zarr pyarrow"),
        ("fit x.npy", "zarr pyarrow"),
        ("fit x.csv", "zarr"),
        ("fit x0.zarr --model new.zarr", "pyarrow"),
        ("transform m.zarr x0.zarr -o s.zarr", "pyarrow"),
    ],
)
def test_only_what_is_used_is_imported(command, unwanted, store, tmp_path):
    store(x := signal(150, 4))
    np.save(tmp_path / "x.npy", x)
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    PCA(2).fit(x).save(tmp_path / "m.zarr")
    script = (
        f"import sys, pca_dask.cli as c; assert not c.run({command.split()}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {*NEVER.split(), *unwanted.split(), "scipy.sparse"} & set(modules.split())


SLOW_WRITES = """
import time, zarr, pca_dask.cli
zarr.Array.__setitem__ = lambda *_: time.sleep(3)
pca_dask.cli.main()
"""


def test_a_terminal_gets_a_bar_and_ctrl_c_is_clean(store, tmp_path):
    path, (screen, terminal) = store(signal(200, 4)), pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [sys.executable, "-c", SLOW_WRITES, "fit", path, "--scores", tmp_path / "s.zarr"]
    with subprocess.Popen(
        command, stderr=terminal, preexec_fn=lambda: signals.signal(signals.SIGINT, signals.SIG_DFL)
    ) as process:
        os.close(terminal)
        shown = b""
        while b"write s.zarr" not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signals.SIGINT)
        while b"Interrupted" not in shown:
            shown += os.read(screen, 1000)
    os.close(screen)
    assert process.returncode == 130
    assert b"pass 1" in shown and b"B/s" in shown and b"Traceback" not in shown
    assert list(tmp_path.iterdir()) == [path]


def test_an_update_goes_on_from_a_model_that_a_stopped_swap_set_aside(cli, store, tmp_path):
    x = signal(60, 4)
    assert cli("update", "m.zarr", store(x[:40]))[0] == 0
    (work := tmp_path / "m.zarr.partial").mkdir()
    (work / "written-by-pca-dask").touch()
    (tmp_path / "m.zarr").rename(work / "old")
    assert cli("update", "m.zarr", store(x[40:]))[0] == 0
    np.testing.assert_allclose(pca_dask.load(tmp_path / "m.zarr").mean_, x.mean(axis=0))
    assert [path.name for path in tmp_path.glob("m.*")] == ["m.zarr"]


def test_a_bar_shows_an_outputs_name_as_text(tmp_path, capsys):
    with pca_dask.progress():
        pca_dask.to_zarr(signal(20, 4), tmp_path / "\x1b[2Js.zarr")
    shown = capsys.readouterr().err
    assert "\\x1b[2Js.zarr" in shown and "\x1b[2J" not in shown


@pytest.mark.parametrize("metadata", ["[1]", '{"attributes": 3}'])
def test_metadata_of_another_form_is_one_line_of_error(metadata, cli, store, tmp_path):
    (tmp_path / "odd.zarr").mkdir()
    (tmp_path / "odd.zarr/zarr.json").write_text(metadata)
    for command in ["info"], ["fit", store(signal(20, 4)), "--overwrite", "--model"]:
        status, _, error = cli(*command, "odd.zarr")
        assert status == 1 and "odd.zarr" in error and error.count("\n") == 1


def test_reading_options_without_an_input_are_refused(cli, tmp_path):
    PCA(2).fit(signal(20, 4)).save(tmp_path / "m.zarr")
    assert cli("report", "m.zarr", "-o", "r.html", "--key", "X")[0] == 2
