"""Labels as colours: a few classes, or a gradient. A row's label travels as one float, its code."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from pca_dask.blocks import Array

# Tableau's twenty, the strong ones first, without the greys, which stand for "other".
_PALETTE = (
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf 1b2a49 "
    "aec7e8 ffbb78 98df8a ff9896 c5b0d5 c49c94 f7b6d2 dbdb8d 9edae5 ad494a"
)
COLOURS = np.array([list(bytes.fromhex(colour)) for colour in _PALETTE.split()]) / 255
GREY = np.full(3, 0.68)
_MOST_COUNTED = 4096  # labels may all differ, so the rarest are forgotten
_MOST_NUMBERED = 100  # texts such as "17" name clusters; more of them are measurements
_ZONE = re.compile(r"(?<=:\d\d)(Z|[+-]\d\d:?\d\d)$")  # NumPy's times have none
_MISSING = ("None", "nan", "NaT", "<NA>")


@dataclass(frozen=True)
class Classes:
    """Codes count the names. The one after the last stands for rarer and missing labels."""

    names: tuple[str, ...]
    n_others: float = 0  # rarer labels; infinite if they were too many to count
    has_gaps: bool = False
    n_channels = 3

    def encode(self, labels: Array) -> Array:
        found, inverse = _distinct(labels)
        codes: dict[str | None, int] = {name: code for code, name in enumerate(self.names)}
        return np.array([codes.get(name, len(codes)) for name in found], float)[inverse]

    @property
    def legend(self) -> list[str]:
        """A name for each code that is in use."""
        if not self.n_others:
            return [*self.names, *["no label"] * self.has_gaps]
        return [*self.names, f"{self.n_others:,} others" if self.n_others < np.inf else "others"]

    @property
    def colours(self) -> Array:
        return np.vstack([COLOURS[: len(self.names)], GREY])

    def channels(self, codes: Array) -> Array:
        """What is averaged over the rows in a pixel."""
        return self.colours.T[:, codes.astype(np.intp)]


@dataclass(frozen=True)
class Gradient:
    """Codes are the numbers themselves, or days since 1970."""

    low: float
    high: float
    is_time: bool = False
    n_channels = 2

    def encode(self, labels: Array) -> Array:
        return _as_numbers(labels)

    def channels(self, codes: Array) -> Array:
        known = np.isfinite(codes)
        return np.stack([np.where(known, codes, 0), known])


Colouring: TypeAlias = Classes | Gradient


@dataclass(frozen=True)
class Census:
    """What labels there are. That of two runs of rows merges into that of both."""

    counts: Counter[str | None] = field(default_factory=Counter)
    is_whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    is_time: bool = False
    is_text: bool = False
    has_words: bool = False  # text that is neither numbers nor dates

    @classmethod
    def of(cls, labels: Array) -> "Census":
        if labels.dtype.kind not in "iufM":
            return cls._of_text(_count(labels)).merge(cls())
        numbers = _as_numbers(labels)
        few = len(np.unique(numbers[np.isfinite(numbers)])) <= len(COLOURS)
        counts = _count(labels) if few else Counter()
        return cls(counts, few, *_span(numbers), labels.dtype.kind == "M")

    @classmethod
    def _of_text(cls, counts: Counter[str | None]) -> "Census":
        if (parsed := _parsed(list(counts))) is None:
            return cls(counts, is_text=True, has_words=True)
        return cls(counts, True, *_span(_as_numbers(parsed)), parsed.dtype.kind == "M", True)

    def merge(self, other: "Census") -> "Census":
        counts = self.counts + other.counts
        return Census(
            Counter(dict(counts.most_common(_MOST_COUNTED))),
            self.is_whole and other.is_whole and len(counts) <= _MOST_COUNTED,
            min(self.low, other.low),
            max(self.high, other.high),
            self.is_time or other.is_time,
            self.is_text or other.is_text,
            self.has_words or other.has_words,
        )


def choose_colouring(parts: Iterable[Census]) -> Colouring:
    census = reduce(Census.merge, parts, Census())
    names = sorted(filter(None, census.counts), key=lambda name: (-census.counts[name], name))
    if census.is_whole and len(names) <= len(COLOURS):
        return Classes(_in_order(names), has_gaps=None in census.counts)
    are_names = census.has_words or (census.is_text and len(names) <= _MOST_NUMBERED)
    if census.low < census.high and not are_names:
        return Gradient(float(census.low), float(census.high), census.is_time)
    kept = len(COLOURS) - 1
    return Classes(_in_order(names[:kept]), len(names) - kept if census.is_whole else np.inf)


def _in_order(names: list[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted(names, key=float))
    except ValueError:
        return tuple(sorted(names, key=lambda name: re.sub(r"\d+", _padded, name)))


def _padded(digits: re.Match[str]) -> str:
    """So that "cluster 2" sorts before "cluster 10"."""
    return digits[0].zfill(20)


def _as_numbers(labels: Array) -> Array:
    if labels.dtype.kind == "M":
        return (labels - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    if labels.dtype.kind in "biuf":
        return labels.astype(np.float64)
    found, inverse = _distinct(labels)
    parsed = _parsed(found)
    assert parsed is not None  # the census has seen them all
    return _as_numbers(parsed)[inverse]


def _parsed(names: list[str | None]) -> Array | None:
    """Text as numbers or dates, if it all is: a CSV file's labels come as text."""
    for kind, gap in ((float, "nan"), ("datetime64[us]", "NaT")):
        with contextlib.suppress(ValueError):
            return np.array([_ZONE.sub("", name or gap) for name in names], kind)  # type: ignore[call-overload,no-any-return]
    return None


def _span(numbers: Array) -> tuple[float, float]:
    known = numbers[np.isfinite(numbers)]
    return known.min(initial=np.inf), known.max(initial=-np.inf)


def _count(labels: Array) -> Counter[str | None]:
    found, inverse = _distinct(labels)
    counts: Counter[str | None] = Counter()
    for name, count in zip(found, np.bincount(inverse).tolist(), strict=True):
        counts[name] += count
    return counts


def _distinct(labels: Array) -> tuple[list[str | None], Array]:
    """The labels' names, and each row's place among them."""
    if labels.dtype.kind in "biufM":
        found, inverse = np.unique(labels, return_inverse=True)
        return [label_name(label) for label in found], inverse
    items = labels.tolist()  # text hashes faster than it sorts, and may be mixed with None
    places = {label: place for place, label in enumerate(dict.fromkeys(items))}
    inverse = np.fromiter(map(places.__getitem__, items), np.intp, len(items))
    return [label_name(label) for label in places], inverse


def label_name(label: Any) -> str | None:
    """None for a missing label."""
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, str):
        return label or None
    if isinstance(label, np.datetime64) and not np.isnat(label):
        return str(np.datetime_as_string(label, unit="auto"))
    return None if str(label) in _MISSING else str(label).removesuffix(".0")
