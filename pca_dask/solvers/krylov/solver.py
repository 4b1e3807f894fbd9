"""What the planner sees of Krylov: its cost."""

from dataclasses import replace

from pca_dask.kernels.threads import LARGEST_TEAM
from pca_dask.solvers.base import (
    ENTRY_SECONDS,
    PRODUCT_FLOPS,
    Attempt,
    Cost,
    Goal,
    Lead,
    Precision,
    Run,
    Solution,
    Sweep,
)
from pca_dask.solvers.krylov import product as tiling
from pca_dask.solvers.krylov.iteration import Iteration
from pca_dask.solvers.krylov.rehearsal import wanted_rehearsals
from pca_dask.solvers.krylov.sizes import basis_growth, basis_rows, block_width
from pca_dask.solvers.sample import survey_bytes, wanted_rows

_SPARSE_FLOPS, _CACHE_BYTES = 8e9, 2e6


class Krylov:
    name = "randomized"
    iterates = True
    precisions: tuple[Precision, ...] = tuple(Precision)

    def cost(self, goal: Goal, precision: Precision) -> Cost:
        (n, d), b, size = goal.layout.shape, block_width(goal), precision.dtype.itemsize
        vector_bytes, density = b * d * size, goal.layout.density
        if density is None:
            seconds = n * d * size / 8 * (4.6 * b / PRODUCT_FLOPS + 3 * ENTRY_SECONDS)
            rows = min(n, tiling.TILE_ROWS)
            # To standardize, columns are measured in a float64 copy.
            measuring = 8 * goal.settings.standardize * rows * min(d, tiling.MEASURED_COLUMNS)
            scratch = size * min(rows * d, tiling.SHIFTED_ENTRIES) + measuring
            helper = size * rows * tiling.TILE_COLUMNS + measuring
            good_step, shares = 100, d // (2 * tiling.TILE_COLUMNS)
        else:
            flops = _SPARSE_FLOPS / (1 if vector_bytes < _CACHE_BYTES else 2)
            seconds = n * d * density * size / 8 * (4 * b / flops + 10 * ENTRY_SECONDS)
            # Each band adds a dense product to the sum, so it should hold many entries a column.
            good_step = min(int(40 / density), tiling.SPARSE_TILE_ROWS)
            rows = min(n, tiling.SPARSE_TILE_ROWS, max(int(2e6 / (d * density)), 2 * good_step))
            scratch, shares, helper = vector_bytes + rows * b * size, b // 16, 0
        flushes = size == 4 and n > tiling.FLOAT32_ROWS
        passes = goal.krylov_passes * (3 if precision is Precision.FULL else 1)
        lane_bytes = vector_bytes + 8 * b * d * flushes + scratch + 16 * d
        summary_bytes = 8 * b * d if flushes else vector_bytes
        sweep = Sweep(seconds, lane_bytes, summary_bytes, good_step, repeats=passes, any_order=True)
        sweep = replace(sweep, largest_team=min(max(shares, 1), LARGEST_TEAM), helper_bytes=helper)
        sweep = sweep if density is None else replace(sweep, band_copies=1.5, blas_gain=0)
        rows = basis_rows(goal, precision)
        basis = size * rows * d + 64 * rows**2 + 100 * d
        algebra = vector_bytes * (3 * b / PRODUCT_FLOPS + 2 * ENTRY_SECONDS) + (3 * b) ** 3 / 4e9
        finish = basis + summary_bytes + max(2 * vector_bytes, 24 * goal.rank * d)
        copies = density is not None or goal.settings.standardize
        held = basis + vector_bytes * (copies or goal.settings.feature_weights is not None)
        # The basis touches one more block of its memory after each pass.
        unused = tuple(size * d * max(rows - i * b, 0) for i in (1, 2, 3))
        lead = Lead(
            peeked=wanted_rows(goal),
            survey_bytes=survey_bytes(goal),
            start_bytes=vector_bytes + 48 * d,
            rehearsals=wanted_rehearsals(goal, precision),
            unused_bytes=unused,
            growth_bytes=basis_growth(goal, precision),
        )
        return Cost((sweep,), 0.03 + (passes + 1) * algebra, finish, held, lead)

    def solve(self, run: Run, goal: Goal, attempt: Attempt) -> Solution:
        return Iteration(run, goal, attempt).solve()
