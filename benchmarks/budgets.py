"""Check the planner: memory against the limit and the plan, and `auto` against each solver.

python benchmarks/budgets.py FOLDER [SHAPE ...]
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from workloads import K, Workload, prepare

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


def run_here(path: str, limit: str, solver: str) -> None:
    from contenders import import_all_of_ours
    from measure import measured

    pca = import_all_of_ours().PCA(K, svd_solver=solver, memory_limit=limit)
    _, seconds, peak = measured(lambda: pca.fit(path))
    print(json.dumps([seconds, peak, pca.solver_, pca.explained_variance_.tolist()]))


def try_solvers(path: Path, limit: str) -> dict:
    """Each solver's plan and run, but for those that do not fit or are priced far too high."""
    from pca_dask import PCA, BudgetError

    runs = {}
    for solver in SOLVERS:
        try:
            plan = PCA(K, svd_solver=solver, memory_limit=limit).plan(path)
        except BudgetError:
            continue
        if runs and (
            solver == runs["auto"][0].solver == runs["auto"][3]
            or plan.seconds > 4 * runs["auto"][1]
        ):
            continue
        command = [sys.executable, __file__, "--one", str(path), limit, solver]
        runs[solver] = plan, *json.loads(subprocess.check_output(command))
    return runs


def main(folder: str, *names: str) -> None:
    print(
        "| shape | limit | auto ran | seconds | over the fastest | peak MB | planned MB | error |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name in names or SHAPES:
        path, truth = prepare(name, SHAPES[name], Path(folder))
        for limit in LIMITS:
            if not (runs := try_solvers(path, limit)):
                print(f"| {name} | {limit} | refused | | | | | |")
                continue
            plan, seconds, peak, solver, variances = runs["auto"]
            fastest = min(run[1] for run in runs.values())
            error = np.abs(np.divide(variances, truth) - 1).max()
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
    run_here(*sys.argv[2:]) if sys.argv[1] == "--one" else main(*sys.argv[1:])
