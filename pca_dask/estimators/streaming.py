"""Estimators that go on learning. They decompose only when a result is asked for."""

import math
from dataclasses import replace
from typing import Any, Self

from pca_dask.estimators.base import fitted
from pca_dask.estimators.decomposition import Decomposition
from pca_dask.fitting.learning import learn
from pca_dask.fitting.stream import Stream, checked_settings, model_of
from pca_dask.model import Model
from pca_dask.readers import open_noisily
from pca_dask.readers.options import ReadOptions
from pca_dask.settings import Settings
from pca_dask.storage.checkpoint import checkpointing
from pca_dask.storage.model_file import SavedModel

_FIXED_ONCE_STARTED = "n_components", "standardize", "n_spare"


class Streaming(Decomposition):
    _stream: Stream
    _latest: list[Model]  # at most one; a list, so that reading an attribute rebinds none

    noise_variance_ = fitted(lambda model: model.noise_variance)
    var_ = fitted(lambda model: model.deviation**2)

    @property
    def n_samples_seen_(self) -> int:
        self._require_fitted()
        return self._stream.intake.n_samples

    @n_samples_seen_.setter
    def n_samples_seen_(self, count: float) -> None:
        """Programs recast the count, which does no harm. Another count would not fit the sums."""
        if count != self.n_samples_seen_:
            raise ValueError(
                "n_samples_seen_ counts the rows that were learnt, and cannot be changed. To make "
                "new rows count for more, pass sample_weight to partial_fit."
            )

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        self._require_fitted()
        return math.prod(self._stream.intake.features.shape)

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in vars(self)

    def _fitted_model(self) -> Model:
        self._require_fitted()
        if not self._latest:
            self._latest.append(model_of(self._stream, self._fitted_settings))
        return self._latest[0]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learnt, and learn from anything that `PCA` reads. `y` is not used."""
        settings, source = self._settings(), open_noisily(X)
        with checkpointing(self.checkpoint, self.checkpoint_key, source.paths) as checkpoint:
            stream = learn(
                None, source, settings, self._saved_as, sample_weight, checkpoint, whole=True
            )
        return self._adopt(stream, settings)

    def _change(self, **fields: Any) -> None:
        self._latest = [replace(self._fitted_model(), **fields)]

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, check_input: bool = True
    ) -> Self:
        """Learn from more rows, down to one. A batch that is refused changes nothing.

        Input is checked whatever `check_input` says, since that costs no extra read.
        """
        settings, stream = self._settings(), vars(self).get("_stream")
        source = open_noisily(X, ReadOptions(like=stream.intake.features if stream else None))
        for name in _FIXED_ONCE_STARTED if stream else ():
            before, now = getattr(self._fitted_settings, name), getattr(settings, name)
            if before != now:
                raise ValueError(
                    f"{name} has changed from {before} to {now} between calls to partial_fit. "
                    "Set it back, or start again with fit."
                )
        with checkpointing(self.checkpoint, self.checkpoint_key, source.paths) as checkpoint:
            stream = learn(stream, source, settings, self._saved_as, sample_weight, checkpoint)
        return self._adopt(stream, settings)

    def _adopt(self, stream: Stream, settings: Settings) -> Self:
        self._stream, self._latest = stream, []
        self._fitted_settings = checked_settings(stream, settings)
        return self

    def _as_saved(self) -> SavedModel:
        return replace(super()._as_saved(), state=self._stream)

    def _restore(self, saved: SavedModel) -> None:
        self._adopt(saved.state(Stream), saved.settings)._latest.append(saved.model)
