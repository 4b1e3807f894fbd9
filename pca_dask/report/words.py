"""Users' names and labels, made fit to show."""

import numpy as np

from pca_dask.model import Model
from pca_dask.text import printable


def shown(text: object, most: int = 200) -> str:
    """One line without control codes, cut in the middle: long names often differ at the end."""
    line = printable(str(text), keep="")
    if len(line) <= most:
        return line
    tail = most // 3
    return f"{line[: most - tail - 1]}…{line[-tail:]}"


def literal(text: object, most: int = 28) -> str:
    """For matplotlib, which would read what lies between two dollar signs as a formula."""
    return shown(text, most).replace("$", r"\$")


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or share == 0 else "<0.1%"


def component_name(index: int, model: Model | None = None) -> str:
    name = f"PC{index + 1}"
    return name if model is None else f"{name} ({percent(model.explained_variance_ratio[index])})"


def feature_name(model: Model, index: int) -> str:
    names, shape = model.features.names, model.features.shape
    if names:
        return names[index]
    places = np.unravel_index(index, shape)
    over = {c.name: c.values for c in model.features.coordinates if c.dims == (c.name,)}
    dims = model.features.dims or ()
    if dims and all(dim in over for dim in dims):
        return ", ".join(f"{dim} {over[dim][i]!s}" for dim, i in zip(dims, places, strict=True))
    if len(shape) > 1:
        return f"[{', '.join(map(str, places))}]"
    return f"column {index}"
