"""One file for each command or pair. A command imports the library only when it runs."""

import importlib
import pkgutil

import click

from pca_dask.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="pca-dask")
def cli() -> None:
    """Exact principal component analysis for matrices larger than memory."""


for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    for _value in vars(importlib.import_module(_module.name)).values():
        if isinstance(_value, click.Command):
            cli.add_command(_value)
