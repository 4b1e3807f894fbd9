"""Single cells: normalise sparse counts lazily, and find the genes that vary together.

    python workflows/cells.py cells.h5ad

The 559 cells that this was tried on are example data of CellTypist, by the Teichmann Lab.
"""

import argparse

import anndata
import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import pca_dask
from pca_dask import PCA, plot


def normalised(counts: sparse.csr_array) -> sparse.csr_array:
    """Scale each cell to 10,000 counts and take log(1 + x). Zeros stay zeros."""
    totals = counts.sum(axis=1, dtype=float)
    return (sparse.diags_array(1e4 / np.maximum(totals, 1)) @ sparse.csr_array(counts)).log1p()


def depth(counts: sparse.csr_array) -> np.ndarray:
    return np.log10(1 + counts.sum(axis=1, dtype=float))


def main(data: str, picture: str) -> None:
    counts = pca_dask.open(data, key="X")  # lazy, in sparse blocks of whole cells
    logged = counts.map_blocks(normalised, meta=sparse.csr_array((0, 0), dtype=float))
    pca = PCA(20).fit(logged)
    print("ratios:", *pca.explained_variance_ratio_[:4].astype(float).round(6))

    genes = anndata.read_h5ad(data, backed="r").var_names
    depths = counts.map_blocks(depth, drop_axis=1, meta=np.empty(0))
    figure, axes = plt.subplots(1, 3, figsize=(12, 4), width_ratios=[2, 1, 1], layout="constrained")
    plot.scores(pca.transform(logged), depths, pca=pca, ax=axes[0])
    axes[0].set_title("cells, coloured by log10 of their counts")
    plot.loadings(pca, 0, names=genes, ax=axes[1])
    plot.loadings(pca, 1, names=genes, ax=axes[2])
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="an .h5ad file whose X holds counts")
    parser.add_argument("--picture", default="cells.png")
    main(**vars(parser.parse_args()))
