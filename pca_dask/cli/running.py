"""The options that say where a command runs, and the cluster that they name."""

import contextlib
from collections.abc import Iterator

import click

from pca_dask.cli.options import Options, as_json, together

running = together(
    click.option(
        "--memory-limit", metavar="SIZE", help="Such as 2GB.  [default: half of what is free]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    as_json,
)


@contextlib.contextmanager
def cluster(options: Options) -> Iterator[None]:
    if not getattr(options, "scheduler", None):
        yield
        return
    from distributed import Client

    with Client(options.scheduler):
        yield
