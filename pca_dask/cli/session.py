"""What surrounds every command: the cluster, the progress bar, warnings and the final output."""

import contextlib
import json
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import click

from pca_dask.cli.text import printable
from pca_dask.engine.progress import listening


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
        self.facts[role] = str(path)
        self.lines.append(f"wrote {role} to {path}")


@contextlib.contextmanager
def session(*, as_json: bool, scheduler: str | None) -> Iterator[Outcome]:
    outcome = Outcome()
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = outcome.note  # type: ignore[assignment]
        if scheduler:
            from distributed import Client

            stack.enter_context(Client(scheduler))
        if sys.stderr.isatty():
            from pca_dask.engine.progress_bar import ProgressBar

            bar = stack.enter_context(contextlib.closing(ProgressBar(keep=False)))
            stack.enter_context(listening(bar))
        yield outcome
    if as_json:
        click.echo(json.dumps(outcome.facts | {"notes": outcome.notes}, allow_nan=False))
    else:
        click.echo(printable("\n".join(outcome.lines).rstrip()))
