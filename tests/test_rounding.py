"""The float32 error estimate, on data whose rounding cancels and on data whose rounding adds up."""

import dask.array as da
import numpy as np
import pytest
from oracle import assert_exact, centred, true_errors

from pca_dask import PCA
from pca_dask.blocks import Block
from pca_dask.kernels.tiles import rough_mean
from pca_dask.solvers.base import Precision
from pca_dask.solvers.covariance import ScatterPass

K = 10
KINDS = {
    "continuous": lambda z, rng: z + 5,
    "two values": lambda z, rng: (z > 1) * rng.random(),
    "scaled bytes": lambda z, rng: np.clip(np.rint(40 * z + 60), 0, 255) / 255,
    "duplicate columns": lambda z, rng: z[:, rng.integers(K + 5, size=z.shape[1])],
    "duplicate rows": lambda z, rng: z[rng.integers(K + 20, size=len(z))],
    "outliers": lambda z, rng: z * np.where(rng.random((len(z), 1)) < 5e-4, 100, 1),
    "smooth": lambda z, rng: np.cumsum(z, axis=1),
}


def falling(n, d, decay, rng):
    scores = rng.standard_normal((n, 60)) * np.arange(1, 61) ** -decay
    return scores @ rng.standard_normal((60, d)) + 0.3 * rng.standard_normal((n, d))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_the_estimate_covers_the_error(kind, seed):
    rng = np.random.default_rng(seed)
    x = KINDS[kind](falling(8000, 150, 0.3 + 0.4 * seed, rng), rng).astype(np.float32)
    scatter = ScatterPass(150, Precision.SINGLE).summarize([Block(x)])
    values, vectors = np.linalg.eigh(scatter.matrix)
    values, axes = values[::-1][:K], vectors.T[::-1][:K]
    truth = np.linalg.svd(centred(x), compute_uv=False)[:K] ** 2
    assert (abs(values / truth - 1) < scatter.float32_error(axes, np.ones(150), values**0.5)).all()


def a_count_and_its_measurement(x, rng):
    x[:] = x > 0
    x[:, 0] = rng.integers(40, size=len(x))
    x[:, 1] = x[:, 0] + rng.normal(0, 2, len(x))


def a_flag_in_two_units(x, rng):
    x[:, 0] = rng.random(len(x)) < 0.3
    x[:, 1] = (x[:, 0] != (rng.random(len(x)) < 0.1)) * rng.uniform(0.5, 1.5)


def two_groups_of_signs(x, rng):
    for group in np.split(x[:, :40], 2, axis=1):
        flips = np.where(rng.random(group.shape) < 0.1, -1, 1)
        group[:] = flips * rng.choice([-1, 1], (len(x), 1)) * rng.uniform(0.5, 1.5)


@pytest.mark.parametrize(
    "plant", [a_count_and_its_measurement, a_flag_in_two_units, two_groups_of_signs]
)
def test_a_few_columns_whose_own_squares_round_well_by_luck(plant):
    """Luck is rare, so this takes many draws."""
    for rng in map(np.random.default_rng, range(60)):
        x = 0.02 * rng.standard_normal((4000, 64), np.float32)
        plant(x, rng)
        scatter = ScatterPass(64, Precision.SINGLE).summarize([Block(x)])
        values, vectors = np.linalg.eigh(scatter.matrix)
        truth = np.linalg.eigvalsh(np.cov(x.T) * (len(x) - 1))[-2:]
        estimates = scatter.float32_error(vectors.T[-2:], np.ones(64), values[-2:] ** 0.5)
        assert (abs(values[-2:] / truth - 1) < 2 * estimates).all()


def test_rounding_that_cancels_costs_no_second_read():
    x = falling(12_000, 1100, 0.55, np.random.default_rng(0)).astype(np.float32)
    pca = PCA(20, svd_solver="covariance_eigh").fit(x)
    assert pca.n_passes_ == 1 and pca.error_estimate_.max() > 1e-7  # which says float32
    assert_exact(pca, x)


@pytest.mark.parametrize("seed", range(6))
def test_outliers_in_just_the_rows_that_choose_the_shift(seed, float32_always):
    rng = np.random.default_rng(seed)
    x = falling(6400, 20, 0.3, rng)
    x[::100] += rng.normal(0, 10.0 ** (1 + seed % 3), 20)
    x = x.astype(np.float32)
    pca = PCA(3, standardize=True, svd_solver="covariance_eigh").fit(da.from_array(x, -1))
    assert_exact(pca, x)
    assert (true_errors(pca, centred(x, True)) < 2 * pca.error_estimate_ + 1e-13).all()


def test_the_shift_follows_the_weights():
    x, weights = np.random.default_rng(0).standard_normal((5000, 8)), np.ones(5000)
    x[7::50] += 30
    weights[7::50] = 1e6
    mean = np.average(x, axis=0, weights=weights)
    assert np.abs(rough_mean(Block(x, weights=weights)) - mean).max() < 0.5
