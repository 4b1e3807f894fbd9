"""Labels as colours: a few classes, or a gradient. A row's label travels as one float, its code."""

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
_MISSING = ("None", "nan", "NaT", "<NA>")


@dataclass(frozen=True)
class Classes:
    """Codes count the names. The one after the last stands for rarer and missing labels."""

    names: tuple[str, ...]
    rest: str | None = None  # what to call that last code, if any row has it
    n_channels = 3

    def encode(self, labels: Array) -> Array:
        found, inverse = _distinct(labels)
        codes: dict[str | None, int] = {name: code for code, name in enumerate(self.names)}
        return np.array([codes.get(name, len(codes)) for name in found], float)[inverse]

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

    @classmethod
    def of(cls, labels: Array) -> "Census":
        if labels.dtype.kind not in "iufM":
            return cls(_count(labels)).merge(cls())
        numbers = _as_numbers(labels)
        distinct = np.unique(numbers[np.isfinite(numbers)])
        few = len(distinct) <= len(COLOURS)
        span = distinct.min(initial=np.inf), distinct.max(initial=-np.inf)
        return cls(_count(labels) if few else Counter(), few, *span, labels.dtype.kind == "M")

    def merge(self, other: "Census") -> "Census":
        counts = self.counts + other.counts
        return Census(
            Counter(dict(counts.most_common(_MOST_COUNTED))),
            self.is_whole and other.is_whole and len(counts) <= _MOST_COUNTED,
            min(self.low, other.low),
            max(self.high, other.high),
            self.is_time or other.is_time,
        )


def choose_colouring(parts: Iterable[Census]) -> Colouring:
    census = reduce(Census.merge, parts, Census())
    names = sorted(filter(None, census.counts), key=lambda name: (-census.counts[name], name))
    if census.is_whole and len(names) <= len(COLOURS):
        return Classes(_in_order(names), "no label" if None in census.counts else None)
    if census.low < census.high:
        return Gradient(float(census.low), float(census.high), census.is_time)
    kept = len(COLOURS) - 1
    rest = f"{len(names) - kept:,} others" if census.is_whole else "others"
    return Classes(_in_order(names[:kept]), rest)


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
    return labels.astype(np.float64)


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
