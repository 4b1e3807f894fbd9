"""Fit scikit-learn's handwritten digits with the command line, and write a report.

    python workflows/demo.py FOLDER

The 1,797 images of 8 x 8 pixels are by E. Alpaydin and C. Kaynak, from the UCI repository.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import pca_dask

COMMAND = (
    "fit digits.zarr -k 0.95 --model model.zarr --scores scores.zarr "
    "--report report.html --color-by digit.zarr --overwrite"
)


def main(folder: Path) -> None:
    digits = load_digits()
    folder.mkdir(parents=True, exist_ok=True)
    images = digits.images.astype(np.uint8)
    pca_dask.to_zarr(images, folder / "digits.zarr", chunks=256, overwrite=True)
    pca_dask.to_zarr(digits.target, folder / "digit.zarr", overwrite=True)

    print(f"$ cd {shlex.quote(str(folder))}\n$ pca-dask {COMMAND}", flush=True)
    run = subprocess.run([sys.executable, "-m", "pca_dask", *COMMAND.split()], cwd=folder)
    if run.returncode:
        sys.exit(run.returncode)
    print(f"\nOpen this report in a browser: {folder.resolve() / 'report.html'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where to write the data and the results")
    main(parser.parse_args().folder)
