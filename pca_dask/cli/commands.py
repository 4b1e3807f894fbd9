"""The commands and their options. The work is in `actions`, imported when one runs."""

from collections.abc import Callable
from typing import Any

import click

from pca_dask.version import __version__


def _group(*decorators: Any) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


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


def _act(name: str, options: dict[str, Any]) -> None:
    from pca_dask.cli import actions

    actions.perform(name, options)


_SOLVERS = ["auto", "covariance_eigh", "tsqr", "gram", "randomized", "full", "arpack"]
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_overwrite = click.option("--overwrite", is_flag=True, help="Replace output that pca-dask wrote.")
_out = click.option("-o", "--out", required=True, metavar="PATH", help="Where to write.")
_reading = _group(
    click.option("--key", metavar="NAME", help="Which array, if the input holds several."),
    click.option("--fill-absent", is_flag=True, help="Read rows with no stored chunk as fill."),
)
_running = _group(
    click.option(
        "--memory-limit", metavar="SIZE", help="Such as 2GB.  [default: half of what is free]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    _json,
)
_fitting = _group(
    click.option(
        "-k",
        "--components",
        "n_components",
        type=_components,
        metavar="K",
        help="A count, a fraction of the variance (0.95), mle or all.  [default: all]",
    ),
    click.option("--standardize", is_flag=True, help="Scale features to unit variance."),
    click.option("--whiten", is_flag=True, help="Scale scores to unit variance."),
    click.option(
        "--solver",
        type=click.Choice(_SOLVERS, case_sensitive=False),
        default="auto",
        help="Where to start; any solver moves on if it cannot reach --tol.",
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


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="pca-dask")
def cli() -> None:
    """Exact principal component analysis for matrices larger than memory."""


@cli.command()
@click.argument("input")
@_fitting
@click.option("--model", metavar="PATH", help="Save the model here.")
@click.option("--scores", metavar="PATH", help="Write the scores of INPUT here.")
@_group(_overwrite, _reading, _running)
def fit(**options: Any) -> None:
    """Find the principal components of INPUT."""
    _act("fit", options)


@cli.command()
@click.argument("input")
@_group(_fitting, _reading, _running)
def plan(**options: Any) -> None:
    """Show how INPUT would be fitted, without reading its values."""
    _act("plan", options)


@cli.command()
@click.argument("model")
@click.argument("input")
@_group(_out, _overwrite, _reading, _running)
def transform(**options: Any) -> None:
    """Write the scores of INPUT under MODEL."""
    _act("transform", options)


@cli.command()
@click.argument("model")
@click.argument("input", metavar="SCORES")
@_group(_out, _overwrite, _reading, _running)
def reconstruct(**options: Any) -> None:
    """Write the rows that SCORES stand for under MODEL."""
    _act("reconstruct", options)


@cli.command()
@click.argument("model")
@click.option("--all", "whole", is_flag=True, help="List every component.")
@_json
def info(**options: Any) -> None:
    """Describe a saved MODEL."""
    _act("info", options)
