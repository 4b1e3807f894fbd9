"""The `pca-dask` command. Only click is imported until a command runs, so help is instant."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from pca_dask.cli.commands import cli
from pca_dask.text import printable

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # Schedulers end jobs with SIGTERM; treated as Ctrl-C, it clears unfinished output away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(arguments))


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        return cli.main(arguments, "pca-dask", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return MISUSED
    except click.ClickException as error:
        return _fail(f"{error.format_message()} See --help.", MISUSED)
    except (click.Abort, KeyboardInterrupt):
        return _fail("Interrupted. No output was left half-written.", INTERRUPTED)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("PCA_DASK_DEBUG"):
            raise
        return _fail(str(error) or type(error).__name__, FAILED)


def _fail(message: str, status: int) -> int:
    click.echo(f"pca-dask: error: {printable(' '.join(message.split()))}", err=True)
    return status
