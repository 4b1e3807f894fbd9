"""Tell the titles and the header of a text table from its data. What is in doubt is refused."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.readers.columns import is_missing, is_number_like

Row = list[str]
_ENOUGH_ROWS = 10  # to tell what is usual


def find_top(
    rows: list[Row], width: int, numeric: list[int], header: bool | None, where: str
) -> tuple[int, bool, bool]:
    """How many title rows there are, whether a header follows, and whether that is a guess."""
    if not numeric:
        return 0, header is not False, False
    if header is not False and (found := _header_of_words(rows, width, numeric)) is not None:
        return found, True, False
    top = next(i for i, row in enumerate([*rows[:-1], []]) if not _is_title(row, width))
    if header is not None:
        return top, header, False
    body = [row for row in rows[top:] if len(row) == width]
    guessed = len(rows[top]) == width and _is_header_of_numbers(body, numeric, where)
    return top, guessed, guessed


def _is_text(cell: str) -> bool:
    return not is_missing(cell) and not is_number_like(cell)


def _header_of_words(rows: list[Row], width: int, numeric: list[int]) -> int | None:
    """Of the rows with words above the numbers, the one that tells most columns apart."""
    found: list[tuple[int, int]] = []
    for index, row in enumerate(rows):
        # R gives its row names no heading.
        whole = ["", *row] if 1 < len(row) == width - 1 else row
        cells = [whole[i] for i in numeric] if len(whole) == width else []
        if 2 * sum(map(is_number_like, cells)) > len(numeric):
            break
        if not any(map(is_number_like, row)):  # a comment or a short row is no header above this
            found = [(n, i) for n, i in found if len(rows[i]) == width and rows[i][0][:1] != "#"]
        if 2 * sum(map(_is_text, cells)) > len(numeric) - (not whole[0] and 0 in numeric):
            found.append((-len(set(whole) - {""}), index))
    return min(found)[1] if found else None


def _is_title(row: Row, width: int) -> bool:
    if not row or not _is_text(row[0]):
        return False
    if any(map(is_number_like, row)):  # #DIV/0! starts a row of data
        return row[0].startswith("#") and len(row) != width
    return row[0].startswith("#") or sum(not is_missing(cell) for cell in row) < width


def _is_header_of_numbers(rows: list[Row], numeric: list[int], where: str) -> bool:
    """Wavelengths, years and pandas' 0, 1, 2 run one way, and are unlike the rows below."""
    values = np.array([[_value(row[i]) for i in numeric] for row in rows])
    values = values[:, np.isfinite(values[0])]
    if len(values) < 2 or not values.size:
        return False
    first, rest, filled = values[0], values[1:], [cell for cell in rows[0] if cell]
    has_corner = not rows[0][0] and all(row[0] for row in rows[1:])  # above a saved index
    is_pandas = len(filled) > 1 and filled == [str(i) for i in range(len(filled))]
    if is_pandas and (has_corner or len(filled) > 5 or (np.nan_to_num(rest) % 1).any()):
        return True
    one_way, is_far = _runs_one_way(values), _is_far(first, rest)
    is_rare = len(first) >= 8 and one_way[1:].mean() < 0.01
    if len(rest) >= _ENOUGH_ROWS and one_way[0] and (is_far or is_rare):
        return True
    even = _is_evenly_spaced(values)
    doubts = (
        is_pandas,
        has_corner and 0 not in numeric,
        one_way[0] and any(_is_text(rows[0][i]) for i in numeric),
        one_way[0] and even[0] and even[1:].mean() < (0.5 if first.min() >= 100 else 0.01),
        is_far and (len(rest) > 1 if one_way[0] else len(rest) >= _ENOUGH_ROWS and _are_ids(first)),
    )
    if any(doubts):
        raise DataError(
            f"The first row of {where} ({', '.join(rows[0][:4])}, ...) could be column names or "
            "data. Say which with header=True or False (--header or --no-header)."
        )
    return False


def _runs_one_way(values: Array) -> Array:
    steps = np.diff(values)
    return np.asarray((steps > 0).all(axis=1) | (steps < 0).all(axis=1)) & (values.shape[1] > 1)


def _is_evenly_spaced(values: Array) -> Array:
    """Small whole numbers often are by chance, so it takes more of them."""
    least = 3 if np.abs(values[0]).min() >= 10 or len(values) > _ENOUGH_ROWS else 5
    return np.isclose(np.diff(values, 2), 0).all(axis=1) & (values.shape[1] >= least)


def _is_far(first: Array, rest: Array) -> bool:
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    return bool(np.mean(np.maximum(first - high, low - first) > 2 * (high - low)) > 0.5)


def _are_ids(first: Array) -> bool:
    return not (first % 1).any() and len(set(first)) == len(first)


def _value(cell: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return np.nan
    return value if np.isfinite(value) else np.nan
