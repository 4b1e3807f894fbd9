"""A fitted decomposition: plain arrays, and everything that follows from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_dask.blocks import Array
from pca_dask.features import Features
from pca_dask.kernels.tiles import column_norms, norm
from pca_dask.moments import EPS


@dataclass(frozen=True, eq=False)
class Model:
    """The decomposed matrix is (X - mean) / scale * feature_weights, without - mean if uncentred.

    Lengths are kept rather than variances, because a square can overflow.
    """

    components: Array
    singular_values: Array
    score_norms: Array  # of the centred scores: the singular values, if the fit was centred
    error_estimate: Array
    mean: Array  # NaN for a feature that was left out because it has no values
    deviation: Array
    scale: Array
    feature_weights: Array | None
    rest_norm: float  # of all that the components leave out
    n_samples: int
    dof: float  # divides a sum of squares into a variance
    centered: bool
    whiten: bool
    fills_gaps: bool
    input_eps: float  # the rounding of the input's own number type
    solver: str
    n_passes: int
    features: Features

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def n_features(self) -> int:
        return len(self.mean)

    @cached_property
    def present(self) -> Array:
        """Which features took part in the fit."""
        return ~np.isnan(self.mean)

    @cached_property
    def gain(self) -> Array:
        """What each feature is multiplied by, once centred."""
        weights = 1.0 if self.feature_weights is None else self.feature_weights
        return np.where(self.present, weights / self.scale, 0.0)

    @cached_property
    def origin(self) -> Array:
        """The point that has zero scores."""
        return np.where(self.present & self.centered, self.mean, 0.0)

    @cached_property
    def total_norm(self) -> float:
        """The length of the whole centred matrix."""
        if self.centered:
            return norm(np.append(self.singular_values, self.rest_norm))
        return norm(self.deviation * self.gain) * np.sqrt(self.dof)

    @property
    def score_deviation(self) -> Array:
        return self.score_norms / np.sqrt(self.dof)

    @property
    def noise_deviation(self) -> float:
        left_out = min(self.n_samples, int(self.present.sum())) - self.n_components
        return self.rest_norm / np.sqrt(self.dof * left_out) if left_out > 0 else 0.0

    @property
    def explained_variance(self) -> Array:
        with np.errstate(over="ignore"):
            return self.score_deviation**2

    @property
    def explained_variance_ratio(self) -> Array:
        return (self.score_norms / (self.total_norm or 1)) ** 2

    @property
    def noise_variance(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(self.noise_deviation) ** 2)

    @cached_property
    def null(self) -> Array:
        """Which components hold only the rounding of the arithmetic or of the stored numbers."""
        deviation = self.score_deviation
        largest = deviation.max(initial=0)
        null = deviation <= 512 * EPS * largest
        magnitude = np.hypot(np.nan_to_num(self.mean), self.deviation) * self.gain
        for index in np.flatnonzero(deviation < 1e-5 * largest):
            rounding = column_norms((self.components[index] * magnitude)[:, None])[0]
            null[index] |= deviation[index] <= 2 * self.input_eps * rounding
        return null
