"""The options that say where a command runs and how it reaches object stores."""

import contextlib
import json
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pca_dask.cli.options import Options, as_json, together

_CLUSTER_OPTIONS = "scheduler", "scheduler_file", "workers"
_SECONDS_FOR_A_SCHEDULER_FILE = 60


def _as_settings(context: Any, parameter: Any, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not (name and equals):
            raise click.BadParameter("each must be NAME=VALUE.")  # not quoted: it may be a secret
        try:  # a key or a password of digits stays text
            settings[name] = json.loads(text) if text[:1] in '{["' or text.isalpha() else text
        except ValueError:
            settings[name] = {"True": True, "False": False}.get(text, text)
    return settings


storage = click.option(
    "--storage-option",
    "store_settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_as_settings,
    help="For fsspec, at every URL; such as anon=true.",
)
running = together(
    click.option(
        "--memory-limit", metavar="SIZE", help="Such as 2GB.  [default: half of what is free]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--scheduler-file", metavar="PATH", help="Run on the cluster that wrote this."),
    click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Run on N local processes."
    ),
    storage,
    as_json,
)


@contextlib.contextmanager
def cluster(options: Options) -> Iterator[None]:
    """Run the body on the cluster, and with the storage options, that were asked for."""
    given = [name for name in _CLUSTER_OPTIONS if getattr(options, name, None)]
    if len(given) > 1:
        raise click.UsageError("Give only one of --scheduler, --scheduler-file and --workers.")
    with contextlib.ExitStack() as stack:
        if getattr(options, "store_settings", None):
            stack.enter_context(_storage_defaults(options))
        if given:
            from distributed import Client

            stack.enter_context(Client(_address(options, stack)))
        yield


def _storage_defaults(options: Options) -> contextlib.AbstractContextManager[None]:
    from pca_dask.storage.remote import default_options

    others = [v for name, v in vars(options).items() if name not in ("scheduler", "store_settings")]
    if "://" not in str(others):
        raise click.UsageError("--storage-option has no use without a URL.")
    return default_options(options.store_settings)


def _address(options: Options, stack: contextlib.ExitStack) -> Any:
    if options.workers:
        return stack.enter_context(_local_cluster(options.workers))
    return options.scheduler or _address_in(Path(options.scheduler_file))


def _address_in(file: Path) -> str:
    """The scheduler may still be starting. Dask itself would wait for ever on a mistyped path."""
    deadline = time.monotonic() + _SECONDS_FOR_A_SCHEDULER_FILE
    while time.monotonic() < deadline and file.parent.is_dir():
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
            return str(json.loads(file.read_text())["address"])
        time.sleep(0.1)
    raise FileNotFoundError(
        f"No scheduler has written {file}. Check the path, and that the scheduler is running."
    )


def _local_cluster(n_workers: int) -> Any:
    from dask.system import CPU_COUNT
    from distributed import LocalCluster, Security

    from pca_dask.engine.machine import available_memory

    security = Security()
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=max(CPU_COUNT // n_workers, 1),
        memory_limit=available_memory() // n_workers,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        protocol="tls" if security.require_encryption else "tcp",
        security=security,
        silence_logs=logging.CRITICAL,  # a task's error is reported once, by the command
    )
