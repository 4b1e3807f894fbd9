"""What every solver is given and gives back, and the terms in which it states its cost."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from pca_dask.blocks import ROWS, Array, Layout, Pass, Summary
from pca_dask.moments import EPS, Moments
from pca_dask.settings import Settings

# One core of a recent x86 machine, for float64. Only their ratios decide a plan.
PRODUCT_FLOPS = 55e9
ENTRY_SECONDS = 0.4e-9  # to touch one number outside a product


class Precision(IntEnum):
    """How small a singular value, against the first, a route resolves."""

    SINGLE = 0  # squares the data, in float32
    DOUBLE = 1  # squares the data, in float64
    FULL = 2  # does not square it

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self is Precision.SINGLE else np.float64)

    @property
    def next(self) -> "Precision":
        return Precision(min(self + 1, Precision.FULL))


class OutOfRangeError(Exception):
    """Finite data overflowed or underflowed when squared."""


@dataclass(frozen=True)
class Goal:
    """The problem, and what has been learnt of it so far."""

    settings: Settings = field(compare=False)
    layout: Layout
    tol: float
    rank: int  # how many components to make room for
    precision: Precision = Precision.SINGLE  # the least that may do
    krylov_passes: int = 3  # how many Krylov is expected to need
    stalled: bool = False  # whether Krylov has proved slow
    may_iterate: bool = True
    weighted_count: int | None = None  # of samples, where weights make it differ from the rows

    def gain(self, moments: Moments, columns: slice = slice(None)) -> Array:
        """What centred columns are multiplied by before they are decomposed."""
        gain = 1 / moments.scale if self.settings.standardize else np.ones_like(moments.mean)
        weights = self.settings.feature_weights
        return gain if weights is None else gain * weights[columns]

    def norms(self, moments: Moments) -> Array:
        """The lengths of the columns that are decomposed."""
        norms = moments.norms
        if not self.settings.center:
            norms = np.hypot(norms, np.sqrt(moments.weight) * moments.mean)
        return norms * self.gain(moments)

    def n_samples(self, moments: Moments) -> int:
        return self.weighted_count or round(moments.weight)

    def allowed_error(self, singular_values: Array) -> Array:
        """The tolerance, or float64's own rounding against the first singular value."""
        return np.maximum(self.tol, 2 * rounding_error(singular_values))


def rounding_error(singular_values: Array) -> Array:
    """The relative error in each variance that even an SVD of the whole matrix has."""
    return 2 * EPS * against_first(singular_values)


def against_first(values: Array) -> Array:
    """The first value over each, finite even for a value of zero."""
    first = values.max(initial=0)
    return 1 / np.maximum(values / first, 1e-100) if first > 0 else np.zeros_like(values)


def squaring_error(singular_values: Array, largest: float | None = None) -> Array:
    """The relative error in each variance of an eigensolver that works in float64."""
    ratios = against_first(singular_values) if largest is None else largest / singular_values
    return 8 * EPS * ratios**2


@dataclass(frozen=True)
class Solution:
    moments: Moments
    singular_values: Array
    components: Array
    score_norms: Array
    rest_norm: float
    errors: Array  # relative, of each variance
    rest_error: float = 0.0  # relative, of the variance that is left out
    retry: dict[str, Any] = field(default_factory=dict)  # changes to the goal that would help


@dataclass(frozen=True)
class Start:
    """A guess for an iteration to improve on."""

    moments: Moments
    components: Array
    is_sampled: bool = False  # whether it rests on a few rows only


@dataclass(frozen=True)
class Sweep:
    """The cost of one kind of pass."""

    seconds: float  # of arithmetic, on one core
    lane_bytes: float  # a lane's summary and scratch
    summary_bytes: float
    good_step: int = 1  # bands with fewer rows or columns spend their time on overhead
    axes: tuple[int, ...] = (ROWS,)  # whether the bands may be of rows or of columns
    repeats: int = 1
    band_copies: float = 0  # scratch that grows with the band
    blas_gain: float = 0.5  # in cores, from each further thread that BLAS is given
    largest_team: int = 1  # how many threads the pass itself can share a lane's work among
    helper_bytes: float = 0  # the scratch of each but the first
    any_order: bool = False  # whether a lane may take bands that are not consecutive


@dataclass(frozen=True)
class Rehearsals:
    """How many of the first rows an iteration would multiply on their own."""

    rows: tuple[int, ...]  # in each step
    least_rows: int  # in the last, to be worth the work
    largest_share: float  # of all the rows
    saving_rows: float = np.inf  # from which they are likely to save a pass


@dataclass(frozen=True)
class Lead:
    """What an iteration would do with the first rows, and with the memory that is left."""

    peeked: int  # rows
    survey_bytes: float  # to decompose that many
    start_bytes: float  # the result of that
    rehearsals: Rehearsals
    unused_bytes: tuple[float, ...]  # of those held, during each of the first passes
    growth_bytes: float  # that it would rather hold, after those, than keep bands


@dataclass(frozen=True)
class Cost:
    sweeps: tuple[Sweep, ...]
    finish_seconds: float
    finish_bytes: float  # at the peak between and after the passes
    held_bytes: float = 0  # kept while a pass runs
    lead: Lead | None = None


class Run(Protocol):
    def __call__(self, task: Pass[Summary], sweep: int = 0) -> Summary: ...


@dataclass(frozen=True)
class Rehearsal:
    """A pass over the first rows alone. If they are dear to read, the next pass finds them held."""

    run: Run
    n_rows: int


@dataclass(frozen=True)
class Attempt:
    """The terms on which a solver is started."""

    precision: Precision
    take_start: Callable[[], Start | None]  # once, so that an iteration can free it
    passes_left: float = np.inf  # by the user's `max_passes`
    rival_passes: float = np.inf  # an exact solver costs as much as this many more
    spare_bytes: float = 0
    rehearsals: tuple[Rehearsal, ...] = ()


class Solver(Protocol):
    name: str
    iterates: bool
    precisions: tuple[Precision, ...]

    def cost(self, goal: Goal, precision: Precision) -> Cost: ...

    def solve(self, run: Run, goal: Goal, attempt: Attempt) -> Solution: ...
