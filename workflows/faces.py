"""Eigenfaces: recognise, compress and denoise faces.

    python workflows/faces.py [olivetti.npz]

The Olivetti faces are from AT&T Laboratories Cambridge. Without a path, scikit-learn fetches them.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import fetch_olivetti_faces
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from pca_dask import PCA, plot

NOISE = 0.2


def distance(a: np.ndarray, b: np.ndarray) -> float:
    """The root mean square difference of a pixel, where white is 1."""
    return round(float(np.sqrt(np.mean((a - b) ** 2))), 4)


def main(data: str | None, picture: str) -> None:
    faces = np.load(data) if data else fetch_olivetti_faces()
    images, person = faces["images"] / faces["images"].max(), faces["target"]
    test, train = np.split(np.random.RandomState(0).permutation(len(images)), [len(images) // 4])
    unseen = images[test]

    pca = PCA(150, whiten=True)
    recogniser = make_pipeline(pca, SVC(C=5, gamma=0.001)).fit(images[train], person[train])
    predicted = recogniser.predict(unseen)
    print("accuracy:", np.mean(predicted == person[test]))

    print("times smaller:", round(pca.n_features_in_ / pca.n_components_, 1))
    print("error once compressed:", distance(pca.inverse_transform(pca.transform(unseen)), unseen))

    # Noise spreads over every direction, so the few that are kept hold little of it.
    noisy = unseen + np.random.default_rng(0).normal(0, NOISE, unseen.shape)
    print("error with noise:", distance(noisy, unseen))
    print("error once denoised:", distance(pca.inverse_transform(pca.transform(noisy)), unseen))

    figure, axes = plt.subplots(2, 2, figsize=(10, 8.5), layout="constrained")
    plot.components(pca, ax=axes[0, 0]).set_title("eigenfaces")
    confusion = confusion_matrix(person[test], predicted, labels=np.unique(person))
    counts = axes[0, 1].imshow(confusion, cmap="Blues")
    axes[0, 1].set(title="confusion matrix", xlabel="predicted person", ylabel="true person")
    figure.colorbar(counts, label="test images", shrink=0.8)
    plot.reconstructions(pca, unseen, 3, k=[10, 40, 150], ax=axes[1, 0]).set_title("compressed")
    plot.reconstructions(pca, noisy, 3, k=[10, 40, 150], ax=axes[1, 1]).set_title("denoised")
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="a .npz file with images and target")
    parser.add_argument("--picture", default="faces.png")
    main(**vars(parser.parse_args()))
