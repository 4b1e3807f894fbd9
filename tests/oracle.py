"""The independent answer, a float64 SVD, and the promise that every fit is held to."""

import numpy as np
from scipy import sparse


def centred(x, standardize=False):
    x = np.asarray(x.toarray() if sparse.issparse(x) else x, np.float64)
    x = x - x[0]  # exact where the mean dwarfs the spread
    x -= x.mean(axis=0)
    if standardize:
        deviation = x.std(axis=0)
        x /= np.where(deviation > 0, deviation, 1)
    return x


def true_errors(fitted, matrix):
    """Each squared singular value's relative error, where the promise is a relative one."""
    true = np.linalg.svd(matrix, compute_uv=False)[: len(fitted.singular_values_)]
    resolved = true > 1e-9 * true[0]
    return np.abs((fitted.singular_values_[resolved] / true[resolved]) ** 2 - 1)


def assert_decomposes(fitted, matrix, tol=1e-6):
    true = np.linalg.svd(matrix, compute_uv=False)
    k, first = fitted.n_components_, true[0] or 1
    values, vectors = fitted.singular_values_ / first, fitted.components_.astype(np.float64)
    assert vectors.shape == (k, matrix.shape[1])
    np.testing.assert_allclose(values, true[:k] / first, rtol=tol / 2, atol=2e-14)
    rounding = 20 * np.finfo(fitted.components_.dtype).eps
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(k), atol=max(rounding, 1e-12))
    unit = matrix / first
    residuals = np.linalg.norm((vectors @ unit.T) @ unit - vectors * values[:, None] ** 2, axis=1)
    assert (residuals <= np.sqrt(tol) * values**2 + 1e-13).all()
    assert (vectors[np.arange(k), np.abs(vectors).argmax(axis=1)] > 0).all()
    return true


def assert_exact(pca, x, tol=1e-6):
    true = assert_decomposes(pca, centred(x, getattr(pca, "standardize", False)), tol)
    shares = (true / (true[0] or 1)) ** 2
    ratios = shares[: pca.n_components_] / (shares.sum() or 1)
    np.testing.assert_allclose(pca.explained_variance_ratio_, ratios, rtol=2 * tol, atol=1e-17)
    assert pca.n_samples_ == x.shape[0]
    assert (pca.error_estimate_ <= max(tol, 1e-6)).all()


def with_spectrum(n, d, values, seed=0):
    """Centred rows with exactly these singular values."""
    rng = np.random.default_rng(seed)
    left = rng.standard_normal((n, len(values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return (left * values) @ np.linalg.qr(rng.standard_normal((d, len(values))))[0].T


def signal(n, d, seed=0, dtype=np.float64):
    """Falling variances, noise and column means: ordinary, well-behaved data."""
    rng = np.random.default_rng(seed)
    rank = min(n, d, 30)
    x = (
        rng.standard_normal((n, rank))
        / np.arange(1, rank + 1) ** 0.7
        @ rng.standard_normal((rank, d))
    )
    return (x + 0.3 * rng.standard_normal((n, d)) + rng.normal(5, 2, d)).astype(dtype)
