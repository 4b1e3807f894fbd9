"""Check the planner: memory against the limit and the plan, and `auto` against each solver.

python benchmarks/budgets.py FOLDER [SHAPE ...]
"""

import sys
from pathlib import Path

from answers import true_variances, worst_error
from contenders import import_all_of_ours
from measure import apart, measured, read_into_page_cache
from workloads import K, Workload, written

from pca_dask import PCA, BudgetError

SHAPES = {
    "narrow": Workload(600_000, 200, 30_000, dtype="float64"),
    "bytes": Workload(300_000, 900, 10_000, dtype="uint8"),
    "middle": Workload(50_000, 2_500, 1_500),
    "square": Workload(9_000, 9_000, 500),
    "flat": Workload(30_000, 3_000, 1_000, decay=0.02),
    "short": Workload(500, 150_000, 25),
    "counts": Workload(60_000, 10_000, 0, density=0.02),
}
LIMITS = ["256MB", "512MB", "2GB"]
SOLVERS = ["auto", "covariance_eigh", "gram", "randomized"]


def fit(pca: PCA, path: Path) -> tuple:
    read_into_page_cache(path)
    _, seconds, peak = measured(lambda: pca.fit(path))
    return seconds, peak, pca.solver_, pca.explained_variance_


def plan_if_it_fits(pca: PCA, path: Path):
    try:
        return pca.plan(path)
    except BudgetError:
        return None


def try_solvers(path: Path, limit: str) -> dict:
    """Each solver's plan and run, but for those that do not fit or are priced far too high."""
    runs = {}
    for solver in SOLVERS:
        pca = PCA(K, svd_solver=solver, memory_limit=limit)
        if not (plan := apart(plan_if_it_fits, pca, path)):
            continue
        if runs and (
            solver == runs["auto"][0].solver == runs["auto"][3]
            or plan.seconds > 4 * runs["auto"][1]
        ):
            continue
        runs[solver] = plan, *apart(fit, pca, path)
    return runs


def main(folder: str, *names: str) -> None:
    import_all_of_ours()
    print(
        "| shape | limit | auto ran | seconds | over the fastest | peak MB | planned MB | error |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name in names or SHAPES:
        path = apart(written, name, SHAPES[name], Path(folder))
        truth = apart(true_variances, path)
        for limit in LIMITS:
            if not (runs := try_solvers(path, limit)):
                print(f"| {name} | {limit} | refused | | | | | |")
                continue
            plan, seconds, peak, solver, variances = runs["auto"]
            fastest = min(run[1] for run in runs.values())
            error = worst_error(variances, truth)
            print(
                f"| {name} | {limit} | {solver} | {seconds:.2f} | {seconds / fastest:.2f} "
                f"| {peak / 1e6:.0f} | {plan.peak_bytes / 1e6:.0f} | {error:.0e} |",
                flush=True,
            )
            for other, run in runs.items():
                details = f"{run[1]:.2f} s ({run[0].seconds:.2f} planned), {run[2] / 1e6:.0f} MB"
                print(
                    f"  {other}: {details} ({run[0].peak_bytes / 1e6:.0f}), {run[3]}",
                    file=sys.stderr,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
