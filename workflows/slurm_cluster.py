"""Fit on workers that dask-jobqueue asks Slurm for. Run it on a login node or as a small job.

python workflows/slurm_cluster.py INPUT FOLDER -k 50 --jobs 10 --queue normal

INPUT, FOLDER and this Python must be on a file system that every node mounts. A fit that is
stopped goes on from its checkpoint. A model and scores from an earlier run are replaced.
"""

import argparse
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client

import pca_dask


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("input")
    parser.add_argument("folder", type=Path, help="for the model, the scores and the logs")
    parser.add_argument("-k", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2, help="each is one worker")
    parser.add_argument("--cores", type=int, default=4, help="of each job")
    parser.add_argument("--memory", default="8GB", help="of each job")
    parser.add_argument("--walltime", default="01:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--interface", help="the network between the nodes, such as ib0")
    return parser.parse_args()


def slurm_cluster(options: argparse.Namespace) -> SLURMCluster:
    return SLURMCluster(
        cores=options.cores,
        processes=1,  # threads share one basis and merge without a transfer
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        interface=options.interface,
        log_directory=str(options.folder / "logs"),
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
    )


def main() -> None:
    options = arguments()
    with slurm_cluster(options) as cluster, Client(cluster), pca_dask.progress():
        cluster.scale(jobs=options.jobs)  # the fit starts with the first, and takes in the rest
        pca = pca_dask.PCA(options.k, checkpoint=options.folder / "checkpoint")
        pca.fit(options.input).save(options.folder / "model.zarr", overwrite=True)
        scores = pca.transform(options.input)
        pca_dask.to_zarr(scores, options.folder / "scores.zarr", overwrite=True)
    print(f"{pca.n_components_} components explain {pca.explained_variance_ratio_.sum():.1%}.")


if __name__ == "__main__":
    main()
