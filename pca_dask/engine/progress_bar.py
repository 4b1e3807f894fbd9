"""A listener that draws a bar with throughput and time left."""

from typing import Any

from tqdm import tqdm

from pca_dask.engine.progress import Progress
from pca_dask.text import printable


class ProgressBar:
    def __init__(self, *, keep: bool = True) -> None:
        self._keep = keep
        self._bar: Any = None

    def __call__(self, progress: Progress) -> None:
        stage = printable(progress.stage, keep="")  # it may name the output
        if self._bar is None or stage != self._bar.desc:
            self.close()
            self._bar = self._new_bar(stage, progress)
        self._bar.update(progress.done_bytes - self._bar.n)
        if progress.finished:
            self.close()

    def _new_bar(self, stage: str, progress: Progress) -> Any:
        style = {"unit": "B", "unit_scale": True, "dynamic_ncols": True, "leave": self._keep}
        return tqdm(desc=stage, total=progress.total_bytes, initial=progress.done_bytes, **style)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
