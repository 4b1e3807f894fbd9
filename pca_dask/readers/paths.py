"""From paths, patterns and URLs to sources: which files they name, and each one's format."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from pca_dask.errors import DataError, StorageError
from pca_dask.readers.byte_ranges import Bytes, File
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source
from pca_dask.storage.locations import is_url, local_path, without_secrets

# A format is a module of this package with a function of (file, options).
_NPY, _NPZ = "numpy_files.open_npy", "numpy_files.open_npz"
_HDF5, _NETCDF = "hdf5.open_hdf5", "netcdf.open_netcdf"
_PARQUET, _CSV = "parquet.open_parquet", "csv_file.open_csv"
_BY_SUFFIX = {
    **{".npy": _NPY, ".npz": _NPZ, ".parquet": _PARQUET, ".pq": _PARQUET},
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5", ".h5ad"), _HDF5),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), _NETCDF),
    **dict.fromkeys((".csv", ".tsv"), _CSV),
}
_BY_FIRST_BYTES = {
    b"\x93NUMPY": _NPY,
    b"\x89HDF": _HDF5,
    b"PAR1": _PARQUET,
    **dict.fromkeys((b"CDF\x01", b"CDF\x02", b"CDF\x05"), _NETCDF),
}
_TO_SAVE_AS_CSV = (".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".mtx", ".feather", ".pkl")
_TO_UNPACK = (".bz2", ".xz", ".zst", ".7z")
_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


def open_paths(locations: Sequence[Any], options: ReadOptions) -> Source:
    names = [name for location in locations for name in _expanded(os.fspath(location))]
    first = _open_one(names[0], options)
    if len(names) == 1:
        return first
    from pca_dask.readers.stack import StackedSource

    alike = replace(options, like=options.like or first.features)
    source = StackedSource([first, *(_open_one(name, alike) for name in names[1:])])
    ends = " to ".join(without_secrets(str(name)) for name in (names[0], names[-1]))
    source.remarks += (f"Stacked {len(names):,} files, from {ends}.",)
    ((name, count),) = Counter(source.paths).most_common(1)
    source.notes += (f"{name} is named {count} times, and its rows count as often.",) * (count > 1)
    # An output inside a folder of parts would be read as one of them the next time.
    source.paths += tuple(os.fspath(path) for path in locations if Path(path).is_dir())
    return source


def is_zarr(location: str) -> bool:
    return is_url(location) or any((local_path(location) / n).exists() for n in _ZARR_METADATA)


def _expanded(location: str) -> list[str]:
    """A name that exists is never a pattern, whatever characters it has."""
    if is_zarr(location):
        return [location]
    path = local_path(location)
    if path.is_dir():
        return _in_order(_parquet_parts(path)) or _no_parts(location)
    if path.exists():
        return [location]
    if not re.search(r"[*?[]", location):
        raise FileNotFoundError(f"{location} does not exist. Check the path.")
    typed = Path(location.removeprefix("file://")).expanduser()
    folder = next(parent for parent in typed.parents if parent.is_dir())
    pattern = str(typed.relative_to(folder))
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 - skips dot files
    if not found:
        raise FileNotFoundError(f"No file matches {location}. Check the pattern.")
    return [name for match in _in_order([folder / f for f in found]) for name in _expanded(match)]


def _parquet_parts(folder: Path) -> list[Path]:
    """Spark and Dask mark what is not data with a leading dot or underscore."""
    return [
        path
        for path in folder.rglob("*")
        if _BY_SUFFIX.get(path.suffix.lower()) == _PARQUET
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]


def _no_parts(location: str) -> list[str]:
    """Any other folder is left for the Zarr reader to refuse."""
    for path in local_path(location).iterdir():
        if path.suffix.lower() in _BY_SUFFIX:
            pattern = str(Path(location, f"*{path.suffix}"))
            raise StorageError(f"{location} is a folder. To stack its files, pass {pattern!r}.")
    return [location]


def _in_order(paths: list[Path]) -> list[str]:
    """As people number them: part-2 before part-10."""

    def key(name: str) -> list[Any]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]

    return sorted(sorted(map(str, paths)), key=key)


def _open_one(location: str, options: ReadOptions) -> Source:
    suffix = Path(without_secrets(location)).suffix.lower()
    if is_url(location) and suffix in _BY_SUFFIX:
        raise StorageError(
            f"Only Zarr is read from a URL, and {without_secrets(location)} is a {suffix} file. "
            "Download it, or open it with its own library as a Dask array or DataFrame."
        )
    if is_url(location) or local_path(location).is_dir() or suffix == ".zip":
        from pca_dask.readers.zarr_store import open_zarr_path

        return open_zarr_path(location, options)
    if not local_path(location).is_file():
        raise StorageError(f"{location} is a pipe or a device. Save the data to a file first.")
    file = File.at(local_path(location))
    module, function = _format(file, suffix).split(".")
    opener = getattr(import_module(f"pca_dask.readers.{module}"), function)
    return opener(file, options)  # type: ignore[no-any-return]


def _format(file: File, suffix: str) -> str:
    if not file.size:
        raise DataError(f"{file.path} is empty.")
    if suffix in _TO_SAVE_AS_CSV:
        raise DataError(f"{suffix} files are not read. Save {file.path} as CSV or Parquet.")
    if suffix in _TO_UNPACK:
        raise DataError(f"{suffix} files are not read. Unpack {file.path}, or use gzip for text.")
    start = Bytes(file).read(0, 8)
    by_content = (form for magic, form in _BY_FIRST_BYTES.items() if start.startswith(magic))
    return _BY_SUFFIX.get(suffix) or next(by_content, _CSV)
