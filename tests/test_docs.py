"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray
from oracle import signal
from sklearn.linear_model import LogisticRegression

import pca_dask

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?<!-->\n)^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_example_files(labels):
    x = signal(300, 120)
    pca_dask.to_zarr(x, "x.zarr")
    pca_dask.to_zarr(signal(100, 120, seed=1), "new.zarr")
    pca_dask.to_zarr(np.maximum(x - 6, 0).round(), "counts.zarr")
    pca_dask.PCA(3).fit(x).save("saved.zarr")
    np.savez("mnist.npz", X=signal(300, 784), y=labels)
    cells = anndata.AnnData(x)
    cells.raw = cells
    cells.write_h5ad("cells.h5ad")
    table = pd.DataFrame(x[:, :12]).add_prefix("measure").assign(quality=labels)
    for folder in "runs", "logs":
        Path(folder).mkdir()
    table.to_parquet("runs/day-1.parquet")
    table.to_csv("logs/1.csv.gz", index=False)
    table.drop(columns="quality").assign(quality="good").to_csv("wines.csv", index=False)
    field = xarray.DataArray(x.reshape(300, 10, 12), dims=("time", "latitude", "longitude"))
    field.assign_coords(latitude=np.arange(10.0)).rename("sst").to_netcdf("sst.nc")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, cli):
    """An example that needs a cluster or a server has a comment above it that says so."""
    labels = np.arange(300) % 3
    write_example_files(labels)
    names = {name: getattr(pca_dask, name) for name in pca_dask.__all__ if name != "open"}
    names |= {"pca_dask": pca_dask, "np": np, "xarray": xarray, "labels": labels}
    names["LogisticRegression"] = LogisticRegression
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("pca-dask "):
                status, _, err = cli(*shlex.split(line, comments=True)[1:])
                assert status == 0, f"{line}: {err}"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
