"""Options that several commands share, and how a command receives them."""

from collections.abc import Callable
from dataclasses import fields
from types import SimpleNamespace
from typing import Any, TypeVar

import click

Options = SimpleNamespace
Record = TypeVar("Record")


def together(*decorators: Any) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def gathered(kind: type[Record], options: Options) -> Record:
    """A dataclass from the options that have its fields' names."""
    given = vars(options)
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: given[name] for name in names if name in given})


def _components(text: str) -> int | float | str | None:
    word = text.strip().lower()
    if word in ("all", "mle"):
        return None if word == "all" else word
    if word.isdecimal() and int(word):
        return int(word)
    try:
        fraction = float(word[:-1]) / 100 if word.endswith("%") else float(word)
    except ValueError:
        fraction = 0
    if not 0 < fraction < 1:
        raise click.BadParameter(f"{text!r} is not a count, a fraction such as 0.95, mle or all.")
    return fraction


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace output that pca-dask wrote.")
out = click.option("-o", "--out", required=True, metavar="PATH", help="Where to write.")
components = click.option(
    "-k",
    "--components",
    "n_components",
    type=_components,
    metavar="K",
    help="A count, a fraction of the variance (0.95), mle or all.  [default: all]",
)
scaling = together(
    click.option("--standardize", is_flag=True, help="Scale features to unit variance."),
    click.option("--whiten", is_flag=True, help="Scale scores to unit variance."),
)
amnesic = click.option(
    "--amnesic", default=0.0, help="With --solver ccipca: favour recent rows, at about 2 to 4."
)
checkpoint = click.option(
    "--checkpoint", metavar="DIR", help="Keep the work so far here; the same command resumes."
)
_SOLVERS = ["auto", "covariance_eigh", "tsqr", "gram", "randomized", "full", "arpack", "ccipca"]
fitting = together(
    components,
    scaling,
    click.option(
        "--solver",
        "svd_solver",
        type=click.Choice(_SOLVERS, case_sensitive=False),
        default="auto",
        help="Where to start; any solver but ccipca moves on if it cannot reach --tol.",
    ),
    click.option("--tol", default=1e-6, show_default=True, help="Relative error of the variances."),
    click.option("--max-passes", type=int, help="Stop after this many reads, with a warning."),
    click.option(
        "--missing",
        type=click.Choice(["error", "mean"], case_sensitive=False),
        default="error",
        help="Refuse NaN, or use the feature's mean.",
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="For the random start."),
)
