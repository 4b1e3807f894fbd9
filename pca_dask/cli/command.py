"""What surrounds every command: the cluster, the progress bar, warnings and the final output."""

import contextlib
import functools
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import click

from pca_dask.cli.options import Options
from pca_dask.cli.running import cluster
from pca_dask.engine.progress import listening
from pca_dask.text import printable


@dataclass
class Outcome:
    """What a command has to say, for programs and for people."""

    facts: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, text: object, *_: Any, **__: Any) -> None:
        self.notes.append(str(text))
        click.echo(f"pca-dask: note: {printable(str(text))}", err=True)

    def wrote(self, role: str, path: object) -> None:
        from pca_dask.storage.locations import without_secrets

        path = without_secrets(str(path))
        self.facts[role] = path
        self.lines.append(f"wrote {role} to {path}")


def command(function: Callable[[Options, Outcome], None]) -> click.Command:
    """Make a command of a function that click's options have decorated."""

    @functools.wraps(function)
    def run(**given: Any) -> None:
        options, outcome = Options(**given), Outcome()
        with warnings.catch_warnings(), cluster(options), _progress_bar():
            warnings.showwarning = outcome.note  # type: ignore[assignment]
            function(options, outcome)
        if options.as_json:
            click.echo(json.dumps(outcome.facts | {"notes": outcome.notes}, allow_nan=False))
        else:
            click.echo(printable("\n".join(outcome.lines).rstrip()))

    return click.command(run)


@contextlib.contextmanager
def _progress_bar() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from pca_dask.engine.progress_bar import ProgressBar

    with contextlib.closing(ProgressBar(keep=False)) as bar, listening(bar):
        yield
