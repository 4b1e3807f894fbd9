"""Check a command's output paths before any work, and write results to them."""

from pca_dask.cli.options import Options
from pca_dask.features import SCORE_PREFIX
from pca_dask.fitting.apply import mapped_source
from pca_dask.fitting.export import export
from pca_dask.projection.row_map import RowMap
from pca_dask.projection.scores import Scores
from pca_dask.readers.extras import require
from pca_dask.readers.source import Source
from pca_dask.storage.destination import Destination, check_apart, check_destination
from pca_dask.storage.table_file import TableDestination, check_table_path, is_table_path


def destinations(options: Options, inputs: tuple[str, ...], **kinds: str) -> dict[str, Destination]:
    """The outputs that were asked for, by option, each apart from the inputs and the others."""
    checked: dict[str, Destination] = {}
    for name, kind in kinds.items():
        if (path := getattr(options, name)) is not None:
            destination = _checked(path, kind, options.overwrite, inputs)
            for other in checked.values():
                check_apart(destination.path, other.path, "the other output")
            checked[name] = destination
    return checked


def _checked(path: str, kind: str, overwrite: bool, inputs: tuple[str, ...]) -> Destination:
    if kind == "array" and is_table_path(path):
        require("pyarrow", "tables", "Writing a table")
        return check_table_path(path, overwrite=overwrite, inputs=inputs)
    return check_destination(path, kind, overwrite=overwrite, inputs=inputs)


def write_rows(source: Source, row_map: RowMap, destination: Destination, options: Options) -> None:
    results = mapped_source(source, row_map, options.memory_limit)
    prefix = SCORE_PREFIX if isinstance(row_map, Scores) else "column"
    write_source(results, destination, options, prefix=prefix)


def write_source(
    source: Source,
    destination: Destination,
    options: Options,
    *,
    chunk_rows: int | None = None,
    prefix: str = "column",
) -> None:
    """`prefix` starts the names of a table's columns, where the source has none."""
    if not isinstance(destination, TableDestination):
        export(source, destination, chunks=chunk_rows, memory_limit=options.memory_limit)
    elif chunk_rows is not None:
        raise ValueError("--chunk-rows applies only to Zarr output.")
    else:
        from pca_dask.fitting.export_table import export_table

        export_table(source, destination, prefix=prefix, memory_limit=options.memory_limit)
