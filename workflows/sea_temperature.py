"""Patterns of Pacific sea temperature: the first is El Nino.

    python workflows/sea_temperature.py sst_ndjfm_anom.nc

The winter anomalies are example data of the eofs package. With it installed,
`eofs.examples.example_data_path("sst_ndjfm_anom.nc")` is their path.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from pca_dask import PCA, plot


def main(data: str, picture: str) -> None:
    sst = xr.open_dataset(data, chunks={})["sst"]
    # Cells shrink towards the poles, and each one's variance should count by its area.
    weights = np.sqrt(np.cos(np.deg2rad(sst.latitude.astype(float)))).broadcast_like(sst[0])
    pca = PCA(3, feature_weights=weights.values).fit(sst)  # land is NaN, and is left out
    print("variances:", *pca.explained_variance_.round(6))
    print("ratios:", *pca.explained_variance_ratio_.round(6))

    scores, years = np.asarray(pca.transform(sst)), sst.time.dt.year
    figure, axes = plt.subplots(2, 3, figsize=(13, 4.8), height_ratios=[3, 2], layout="constrained")
    for component, (above, below) in enumerate(axes.T):
        plot.component(pca, component, ax=above)
        series = scores[:, component]
        below.bar(years, series, color=np.where(series > 0, "#c53030", "#2b6cb0"))
        below.set(xlabel="winter", ylabel="score")
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a NetCDF file with sst over time, latitude and longitude")
    parser.add_argument("--picture", default="sea_temperature.png")
    main(**vars(parser.parse_args()))
