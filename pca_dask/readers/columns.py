"""Which columns of a table are features, and which only label its rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pca_dask.errors import DataError
from pca_dask.features import SCORE_PREFIX, SCORES, Features
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source

SAMPLE_ROWS = 1000
MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
_MISSING = frozenset(MISSING)
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")
_SCORE_NAME = re.compile(rf"{SCORE_PREFIX}\d+")
_COUNTER_NAMES = ("id", "index", "row")
_LEAST_COUNT = 10  # rows, before counting them is more than chance
# Wider than what can be read, so that 1,234.5 or 12% is refused rather than taken for text.
_NUMBER_LIKE = re.compile(
    r"'?[-+\u2212<>(]?\s?[$€£¥]?\s?-?"
    r"(\d+[.,]?\d*|[.,]\d+|\d{1,3}([,.'\s]\d{3})+([.,]\d+)?|inf(inity)?)"
    r"(e[-+]?\d+|d[-+]\d+)?\s?[%$€£¥)]?",
    re.IGNORECASE,
)


class Kind(Enum):
    NUMBER = "number"
    TEXT = "text"  # which may be numbers gone wrong
    OTHER = "other"  # dates, categories and the like
    INDEX = "index"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    width: int | None = None  # of a column whose cells are vectors


@dataclass(frozen=True)
class Choice:
    positions: tuple[int, ...]  # of the features
    label_positions: tuple[int, ...]
    features: Features
    notes: tuple[str, ...]
    remarks: tuple[str, ...]

    def describe(self, source: Source) -> Source:
        source.features, source.notes, source.remarks = self.features, self.notes, self.remarks
        return source


def is_missing(cell: str) -> bool:
    return cell in _MISSING


def is_number_like(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell) is not None


def holds_numbers(cells: Iterable[str]) -> bool:
    """Whether enough cells are numbers that the others are likelier strays than labels."""
    filled = [cell for cell in cells if cell not in _MISSING]
    numbers = [cell for cell in filled if is_number_like(cell)]
    return 4 * len(numbers) >= len(filled) or 3 * len(set(numbers)) > len(set(filled))


def not_a_number(name: str, cell: object, place: str = "") -> DataError:
    hint = " If its comma is a decimal mark, pass decimal=',' (--decimal ,)."
    return DataError(
        f"Column {name!r} has {str(cell)[:60]!r}{place}, which is not a plain number. Correct or "
        f"empty that cell, or leave the column out with exclude= (--exclude)."
        + hint
        * bool(re.fullmatch(r"[-+]?\d*,\d+", str(cell)))
    )


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def choose_columns(
    columns: Sequence[Column],
    sample: Callable[[int], Sequence[Any] | None],
    options: ReadOptions,
    *,
    named: bool = True,
) -> Choice:
    """`sample` gives a column's first cells by its position, and is called only where needed."""
    names = [column.name for column in columns]
    excluded = set(_positions(names, options.exclude))
    guessed: list[int] = []
    if options.columns is not None:
        positions = [i for i in _positions(names, options.columns) if i not in excluded]
    elif options.like is SCORES and f"{SCORE_PREFIX}0" in names:
        positions = [i for i, name in enumerate(names) if _SCORE_NAME.fullmatch(name)]
    else:
        open_to_choice = [i for i in range(len(names)) if i not in excluded]
        positions = _features(columns, open_to_choice, sample, options.like)
        guessed = sorted(set(open_to_choice) - set(positions))
    if not positions:
        raise DataError(f"The table has no column of numbers to use. It has: {listing(names)}.")
    for column in (columns[i] for i in positions if columns[i].kind is Kind.OTHER):
        raise DataError(f"Column {column.name!r} does not hold numbers. Leave it out.")
    others = sorted(set(range(len(names))) - set(positions))
    used = tuple(name for i in positions for name in _feature_names(columns[i]))
    features = Features((len(used),), used if named else None, tuple(names[i] for i in others))
    known = options.like.labels if options.like else ()
    index = [names[i] for i in guessed if _is_index(columns[i], i)]
    news = [names[i] for i in guessed if names[i] not in (*known, *index)]
    notes = (f"Taken as row labels, not as features: {listing(news)}.",) if news else ()
    remarks = [f"The {len(used):,} features are {listing(used)}."]
    remarks += [
        f"The saved index labels the rows: {listing([n or 'index' for n in index])}."
    ] * bool(index)
    return Choice(tuple(positions), tuple(others), features, notes, tuple(remarks))


def _feature_names(column: Column) -> list[str]:
    if column.width is None:
        return [column.name]
    return [f"{column.name}[{i}]" for i in range(column.width)]


def _positions(names: list[str], wanted: Any) -> list[int]:
    """A text that is no column's name may be several, joined by commas."""
    places: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        places.setdefault(name, []).append(position)
    given = map(str, () if wanted is None else [wanted] if isinstance(wanted, str) else wanted)
    asked = [n for text in given for n in ([text] if text in places else text.split(","))]
    asked = [name if name in places else name.strip() for name in asked]
    if unknown := [name for name in asked if name not in places]:
        raise DataError(f"The table has no column {listing(unknown)}. It has: {listing(names)}.")
    return [position for name in dict.fromkeys(asked) for position in places[name]]


def _features(
    columns: Sequence[Column],
    positions: list[int],
    sample: Callable[[int], Sequence[Any] | None],
    like: Features | None,
) -> list[int]:
    were_features, were_labels = (set(like.names or ()), set(like.labels)) if like else ((), ())

    def is_feature(position: int) -> bool:
        name, kind = columns[position].name, columns[position].kind
        if name in were_features or name in were_labels:
            return name in were_features
        if kind is Kind.TEXT:
            _refuse_numbers_as_text(name, sample(position) or ())
        if kind is not Kind.NUMBER or _is_index(columns[position], position):
            return False
        may_count = position == 0 and like is None and len(columns) > 1
        return not (may_count and _counts_rows(name, sample(0) or ()))

    return list(filter(is_feature, positions))


def _is_index(column: Column, position: int) -> bool:
    if column.kind is Kind.INDEX or (position, column.name) == (0, ""):
        return True
    return _INDEX_NAME.fullmatch(column.name) is not None


def _counts_rows(name: str, cells: Sequence[Any]) -> bool:
    if len(cells) < (2 if name.lower() in _COUNTER_NAMES else _LEAST_COUNT):
        return False
    texts = [str(cell) for cell in cells]
    if name.lower() == "id" and all(map(str.isdecimal, texts)) and len(set(texts)) == len(texts):
        return True
    return any(texts == [str(first + i) for i in range(len(texts))] for first in (0, 1))


def _refuse_numbers_as_text(name: str, sample: Sequence[Any]) -> None:
    cells = [text for cell in sample if not is_missing(text := str(cell).strip())]
    if not cells or not holds_numbers(cells):
        return
    for cell in cells:
        try:
            float(cell)
        except ValueError:
            raise not_a_number(name, cell) from None
    raise DataError(
        f"Column {name!r} holds numbers as text. Name it in columns= (--columns) to use it as a "
        "feature, or in exclude= (--exclude) if it labels the rows."
    )
