"""Check a command's output paths before any work, and write results to them."""

from pca_dask.cli.options import Options
from pca_dask.fitting.apply import mapped_source
from pca_dask.fitting.export import export
from pca_dask.projection import RowMap
from pca_dask.readers.source import Source
from pca_dask.storage.destination import Destination, check_apart, check_destination


def destinations(options: Options, inputs: tuple[str, ...], **kinds: str) -> dict[str, Destination]:
    """The outputs that were asked for, by option, each apart from the inputs and the others."""
    checked: dict[str, Destination] = {}
    for name, kind in kinds.items():
        if (path := getattr(options, name)) is not None:
            destination = check_destination(path, kind, overwrite=options.overwrite, inputs=inputs)
            for other in checked.values():
                check_apart(destination.path, other.path, "the other output")
            checked[name] = destination
    return checked


def write_rows(source: Source, row_map: RowMap, destination: Destination, options: Options) -> None:
    results = mapped_source(source, row_map, options.memory_limit)
    export(results, destination, memory_limit=options.memory_limit)
