"""Tell the titles and the header of a text table from its data. What is in doubt is refused."""

from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.readers.columns import holds_numbers, is_missing, is_number_like
from pca_dask.readers.options import ReadOptions

Row = list[str]
_ENOUGH_ROWS = 10  # to tell what is usual


@dataclass(frozen=True)
class Top:
    n_titles: int
    has_header: bool
    is_guess: bool = False  # from a row of numbers

    def notes(self, where: str) -> tuple[str, ...]:
        titles = f"Skipped {self.n_titles} title row(s) at the top of {where}."
        guess = (
            f"The first row of {where} is numbers unlike the rest, and is taken as the header. "
            "If it is data, pass header=False (--no-header)."
        )
        return (titles,) * bool(self.n_titles) + (guess,) * self.is_guess


def find_top(rows: list[Row], width: int, options: ReadOptions, where: str) -> Top:
    later = zip(*(row for row in rows[len(rows) // 2 :] if len(row) == width), strict=True)
    numeric = [i for i, cells in enumerate(later) if _is_numeric(cells)]
    header, known = options.header, set(options.like.names or ()) if options.like else set()
    if not numeric:
        return Top(0, header is not False)
    if header is not False and (found := _header_of_words(rows, width, numeric)) is not None:
        return Top(found, True)
    top = next(i for i, row in enumerate([*rows[:-1], []]) if not _is_title(row, width))
    if header is not None:
        return Top(top, header)
    if known and known <= set(rows[top]):  # a model's names are a header, whatever they look like
        return Top(top, True)
    body = [row for row in rows[top:] if len(row) == width]
    guessed = len(rows[top]) == width and _is_header_of_numbers(body, numeric, where)
    return Top(top, guessed, guessed)


def _is_numeric(cells: tuple[str, ...]) -> bool:
    return holds_numbers(cells) and not all(map(is_missing, cells))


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
    is_pandas = len(filled) + has_corner > 1 and filled == [str(i) for i in range(len(filled))]
    if is_pandas and (has_corner or len(filled) > 5 or (np.nan_to_num(rest) % 1).any()):
        return True
    one_way, is_far = _runs_one_way(values), _is_far(first, rest)
    is_rare = len(first) >= 8 and one_way[1:].mean() < 0.01
    even = _is_evenly_spaced(values)
    # The largest of a ranking is far from the rest too, and a few numbers often run one way.
    is_axis = even[0] or (np.diff(first) == 1).all()
    is_axis |= len(first) >= 5 and one_way[1:].mean() < 0.5
    if len(rest) >= _ENOUGH_ROWS and one_way[0] and ((is_far and is_axis) or is_rare):
        return True
    doubts = (
        is_pandas,
        has_corner and 0 not in numeric,
        len(first) > 2 and len(rest) >= _ENOUGH_ROWS and _alone_is_whole(rows, first, rest),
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


def _alone_is_whole(rows: list[Row], first: Array, rest: Array) -> bool:
    is_plain = all(cell.isdecimal() for cell in rows[0] if is_number_like(cell))
    return is_plain and _are_ids(first) and bool(np.nan_to_num(rest % 1).any(axis=1).all())


def _are_ids(first: Array) -> bool:
    return not (first % 1).any() and len(set(first)) == len(first)


def _value(cell: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return np.nan
    return value if np.isfinite(value) else np.nan
