"""`convert`."""

import click

from pca_dask.cli import inputs
from pca_dask.cli.command import Outcome, command
from pca_dask.cli.options import Options, out, overwrite, together
from pca_dask.cli.running import running


@command
@together(inputs.argument, out)
@click.option("--chunk-rows", type=click.IntRange(1), help="[default: chunks of 2 to 32 MB]")
@together(overwrite, inputs.reading, running)
def convert(options: Options, outcome: Outcome) -> None:
    """Write the numbers of INPUT as Zarr in chunks that fit fast, or as Parquet or CSV."""
    from pca_dask.cli.outputs import destinations, write_source

    source = inputs.open_input(options)
    destination = destinations(options, source.paths, out="array")["out"]
    write_source(source, destination, options, chunk_rows=options.chunk_rows)
    outcome.facts["shape"] = shape = [source.layout.shape[0], *source.features.shape]
    outcome.lines.append(f"{' x '.join(f'{size:,}' for size in shape)} {source.layout.dtype.name}")
    outcome.wrote("array", options.out)
