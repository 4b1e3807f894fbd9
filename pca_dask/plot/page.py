"""The report, from Python."""

import os
from typing import Any

from pca_dask.plot.arguments import labels_for, saved_form
from pca_dask.readers import open_noisily
from pca_dask.readers.options import ReadOptions
from pca_dask.report.labels import Labels
from pca_dask.report.page import build_page
from pca_dask.report.page_file import check_page_path, write_page


def report(
    pca: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    labels: Any = None,
    *,
    title: str = "the data",
    shape: tuple[int, ...] | None = None,
    overwrite: bool = False,
) -> None:
    """Write one self-contained HTML page about a model and, with one read, about the rows of X.

    `labels` colour the scores and `shape` folds rows into images. Only a report that pca_dask wrote
    is ever replaced, and only with `overwrite`.
    """
    saved = saved_form(pca)
    like = ReadOptions(like=saved.model.features)
    source = None if X is None else open_noisily(X, like).with_known_length()
    target = check_page_path(path, overwrite=overwrite, inputs=source.paths if source else ())
    if labels is not None:
        if source is None:
            raise ValueError("labels need X, whose rows they colour.")
        if not isinstance(labels := labels_for(source, labels), Labels):
            labels = labels_for(source, labels.compute())
    limit = pca.memory_limit
    page = build_page(saved, title, source, labels=labels, shape=shape, memory_limit=limit)
    write_page(page, target)
