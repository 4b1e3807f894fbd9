"""One file a method, with its cost. A solver is handed `run(pass)` and knows nothing of Dask."""

from pca_dask.solvers.base import Precision, Solver
from pca_dask.solvers.covariance import Covariance
from pca_dask.solvers.gram import Gram
from pca_dask.solvers.krylov.solver import Krylov
from pca_dask.solvers.tsqr import Tsqr

SOLVERS: tuple[Solver, ...] = (
    Covariance(),
    Tsqr(),
    Gram("gram", (Precision.SINGLE, Precision.DOUBLE)),
    Gram("tsqr", (Precision.FULL,)),
    Krylov(),
)
ALIASES = {"full": "tsqr", "arpack": "randomized"}
