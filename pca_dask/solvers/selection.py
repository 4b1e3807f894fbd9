"""How many components to keep."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.settings import Settings


def check_shape(settings: Settings, n_samples: int | None, n_features: int) -> None:
    """Refuse what the shape alone rules out. `n_samples` is None while it is unknown."""
    if n_samples is not None and n_samples < 1 + settings.center:
        raise DataError(
            f"The input has {n_samples} sample(s) (shape=({n_samples}, {n_features})), and a "
            "variance needs at least 2 rows."
        )
    limit = n_features if n_samples is None else min(n_samples, n_features)
    if settings.count is not None and settings.count > limit:
        raise ValueError(
            f"n_components={settings.count} must be between 0 and "
            f"min(n_samples, n_features)={limit}: the input has n_features={n_features}"
            + ("." if n_samples is None else f" and n_samples={n_samples}.")
        )
    if settings.wants_mle and limit < n_features:
        raise ValueError(
            "n_components='mle' is only supported if n_samples >= n_features. "
            "Give a count or a fraction of the variance."
        )


def count_kept(settings: Settings, singular_values: Array, total_norm: float, n: int) -> int:
    """`singular_values` are the leading ones; "mle" needs them all."""
    available = min(len(singular_values), n)
    if settings.count is not None:
        return settings.count
    if settings.wants_mle:
        return _most_likely_rank(singular_values, n)
    if settings.fraction is None:
        return available
    if not total_norm:
        return 1
    explained = np.cumsum((singular_values / total_norm) ** 2)
    # More than the fraction must be explained, as in scikit-learn, and not just by rounding.
    return min(int(np.searchsorted(explained, settings.fraction + 1e-14)) + 1, available)


def _most_likely_rank(singular_values: Array, n: int) -> int:
    """Minka's (2000) Laplace approximation of the evidence, for all ranks in O(d^2)."""
    d = len(singular_values)
    if d == 1 or not singular_values[0]:
        return 1
    floor = 1e-18  # below it a variance is rounding
    variances = np.maximum((singular_values / singular_values[0]) ** 2, floor)
    ranks = np.arange(1, min(d - 1, int((variances > floor).sum())) + 1)
    noise = np.cumsum(variances[::-1])[::-1][ranks] / (d - ranks)

    def log_sum(values: Array) -> float:
        return float(np.log(np.maximum(values, 1e-300)).sum())

    from scipy.special import gammaln

    inverse = 1 / variances
    gaps = np.cumsum([log_sum(variances[k - 1] - variances[k:]) for k in ranks])
    among_kept = np.cumsum([log_sum(inverse[k - 1] - inverse[: k - 1]) for k in ranks])
    to_noise = [(d - k) * log_sum(1 / v - inverse[:k]) for k, v in zip(ranks, noise, strict=True)]
    n_angles = d * ranks - ranks * (ranks + 1) / 2
    curvature = gaps + among_kept + to_noise + n_angles * np.log(n)
    half_dims = (d - ranks + 1) / 2
    prior = np.cumsum(gammaln(half_dims) - half_dims * np.log(np.pi) - np.log(2))
    fit = -n / 2 * (np.cumsum(np.log(variances))[ranks - 1] + (d - ranks) * np.log(noise))
    volume = (n_angles + ranks) / 2 * np.log(2 * np.pi) - curvature / 2 - ranks / 2 * np.log(n)
    return int(ranks[np.argmax(prior + fit + volume)])
