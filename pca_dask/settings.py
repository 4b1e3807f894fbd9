"""What the user asked for, checked once and before any data is read."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from pca_dask.blocks import Array
from pca_dask.sizes import parse_bytes

SOLVER_NAMES = ("auto", "covariance_eigh", "tsqr", "gram", "randomized", "full", "arpack")


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not is_count(value) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


@dataclass(frozen=True)
class Settings:
    """The arguments of `PCA`, free of scikit-learn so that the command line starts fast."""

    n_components: Any = None  # a count, a variance fraction, "mle" or None
    svd_solver: str = "auto"
    center: bool = True
    standardize: bool = False
    whiten: bool = False
    tol: float = 1e-6
    max_passes: int | None = None
    min_passes: int = 0  # the peers' arguments may ask Krylov for more work than it needs
    min_spare: int = 0
    memory_limit: str | float | None = None
    missing: str = "error"
    feature_weights: Array | None = None
    seed: int = 0
    amnesic: float = 0.0  # this and the next three are CCIPCA's
    epochs: int = 1
    batch_size: int | None = None
    n_spare: int = 20

    def __post_init__(self) -> None:
        self._check_n_components()
        check_choice("svd_solver", self.svd_solver, SOLVER_NAMES)
        check_choice("standardize", self.standardize, (False, True))
        check_choice("whiten", self.whiten, (False, True))
        check_choice("missing", self.missing, ("error", "mean"))
        for name, value in ("tol", self.tol), ("amnesic", self.amnesic):
            if not isinstance(value, Real) or not 0 <= value < math.inf:
                raise ValueError(f"{name} must be 0 or a small positive number, not {value!r}.")
        if self.max_passes is not None:
            check_count("max_passes", self.max_passes)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        check_count("epochs", self.epochs)
        check_count("n_spare", self.n_spare, least=0)
        if self.memory_limit is not None:
            parse_bytes(self.memory_limit)

    def _check_n_components(self) -> None:
        wanted = self.n_components
        if wanted is None or self.wants_mle or self.fraction or (is_count(wanted) and wanted >= 0):
            return
        raise ValueError(
            "n_components must be a whole number, a fraction of the variance between 0 and 1, "
            f"'mle' or None, not {wanted!r}."
        )

    @property
    def wants_mle(self) -> bool:
        return isinstance(self.n_components, str) and self.n_components == "mle"

    @property
    def fraction(self) -> float | None:
        wanted = self.n_components
        return float(wanted) if isinstance(wanted, Real) and 0 < float(wanted) < 1 else None

    @property
    def count(self) -> int | None:
        return int(self.n_components) if is_count(self.n_components) else None
