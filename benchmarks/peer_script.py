"""What a user would run in place of the command line: `python peer_script.py INPUT K [SCORES]`."""

import json
import sys

from sklearn.decomposition import PCA


def main(path: str, k: str, scores: str | None = None) -> None:
    if path.endswith(".csv"):
        import numpy as np

        x = np.loadtxt(path, delimiter=",", skiprows=1)
    else:
        import zarr

        x = zarr.open_array(path, mode="r")[:]
    pca = PCA(int(k), copy=False, random_state=0)
    if scores:
        lz4 = zarr.codecs.BloscCodec(cname="lz4")
        zarr.create_array(scores, data=pca.fit_transform(x), compressors=lz4)
    else:
        pca.fit(x)
    print(json.dumps(pca.explained_variance_.tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
