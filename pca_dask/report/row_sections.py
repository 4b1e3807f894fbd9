"""The parts of a page that need a read of the rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.model import Model
from pca_dask.readers.source import Source
from pca_dask.report.canvas import Canvas
from pca_dask.report.cloud import Dots
from pca_dask.report.colouring import label_name
from pca_dask.report.drawing.embedding import embedded
from pca_dask.report.drawing.images import default_counts, draw_reconstructions
from pca_dask.report.drawing.points import draw_directions, draw_points, draw_scores
from pca_dask.report.gathering import CODE, Gathered, Leaders
from pca_dask.report.labels import Labels
from pca_dask.report.measures import PageMeasures, picked_rows, reconstructed
from pca_dask.report.sections import Picture, Section, Table
from pca_dask.report.words import component_name, feature_name, shown
from pca_dask.text import counted

_SIZE = 5.1, 3.9
_N_EXAMPLES, _MOST_NAMING = 4, 2


@dataclass(frozen=True)
class RowSections:
    model: Model
    source: Source
    labels: Labels | None
    canvas: Canvas | None
    measures: PageMeasures
    found: Gathered

    def scores(self) -> Section:
        dots = [cloud.dots() for cloud in self.found.clouds]
        pictures = []
        if self.measures.has_features:
            draw = partial(self._draw_directions, dots=dots.pop())
            pictures.append(Picture(embedded(draw, _SIZE), "The principal directions"))
        for pair, points in zip(self.measures.pairs, dots, strict=False):
            indices = [index for index in pair if index != CODE]
            names = [component_name(index, self.model) for index in indices]
            draw = partial(draw_scores, dots=points, names=names, **self._key)
            description = "Scores on " + " and ".join(map(component_name, indices))
            pictures.append(Picture(embedded(draw, _SIZE), description))
        text = f"All {counted(self.found.n_samples, 'row')} on the first components."
        if dots[0].cell is not None and self.labels and self.measures.pairs[0][1] != CODE:
            text += " A pixel mixes the colours of its rows, and is stronger where they are many."
        text += " The arrows are two standard deviations long." * self.measures.has_features
        return Section("Scores", text, pictures)

    def reconstructions(self) -> Section | None:
        """Rows from the start, because one from elsewhere would cost a chunk's read each."""
        if self.canvas is None:
            return None
        numbers = np.arange(min(_N_EXAMPLES, self.found.n_samples))
        first = picked_rows(self.source, numbers)
        pictures = [self._rebuilt(first, numbers, "The first rows")]
        text = "The first rows beside what k components rebuild of them"
        if self.measures.judge is not None:
            worst, some = self.found.leaders[1], slice(_N_EXAMPLES)
            pictures.append(self._rebuilt(worst.values[some], worst.rows[some], "The worst rows"))
            text += ", and then the rows that are rebuilt worst"
        return Section("Reconstructions", f"{text}.", pictures)

    def outliers(self) -> Section:
        farthest, judge = self.found.leaders[0], self.measures.judge
        count = self.measures.drawn.n_components
        drawn = "PC1" if count == 1 else f"PC1 to PC{count}"
        columns = {"deviations from the mean": [f"{size:.3g}" for size in farthest.sizes]}
        tables = [self._table(f"Farthest out along {drawn}", farthest, columns)]
        text = "Rows count from 0. "
        if judge is None:
            text += "The first component rebuilds every row, so none has an error."
            return Section("Rows that stand out", text, tables=tables)
        text += (
            "The error is a row's squared distance, in the input's units, from what "
            f"{counted(judge.n_components, 'component')} can rebuild of it."
        )
        text += " All of them would rebuild it exactly." * (judge is not self.model)
        return Section("Rows that stand out", text, tables=[self._worst(judge), *tables])

    def _worst(self, judge: Model) -> Table:
        worst = self.found.leaders[1]
        with np.errstate(all="ignore"):
            ratios = worst.sizes / (worst.total / self.found.n_samples)
        columns = {
            "error": [f"{size:.4g}" for size in worst.sizes],
            "times the mean": [f"{ratio:,.1f}" if np.isfinite(ratio) else "" for ratio in ratios],
            "largest in": [shown(_culprit(judge, row), 40) for row in worst.values],
        }
        return self._table("Largest reconstruction error", worst, columns, words=(3,))

    def _table(
        self,
        caption: str,
        leaders: Leaders,
        columns: dict[str, list[str]],
        words: tuple[int, ...] = (),
    ) -> Table:
        header, cells = ["row", *columns], [[f"{row:,}" for row in leaders.rows], *columns.values()]
        for name, labels in self._label_columns(leaders.rows.tolist()).items():
            words += (len(header),)
            header.append(shown(name, 40))
            cells.append([shown(label_name(label) or "", 40) for label in labels])
        return Table(caption, header, [list(row) for row in zip(*cells, strict=True)], words)

    def _label_columns(self, rows: list[int]) -> dict[str, list[Any]]:
        """The input's first label columns, which name the rows, and the one that colours them."""
        read = self.source.label_reader()
        found = {row: read(slice(row, row + 1)) for row in sorted(rows)}  # files read forwards
        names = list(found[rows[0]])[:_MOST_NAMING] if rows else []
        columns = {name: [np.asarray(found[row][name])[0] for row in rows] for name in names}
        if self.labels is not None and self.labels.name not in columns:
            read_one = self.labels.reader()
            columns[self.labels.name or "label"] = [read_one(slice(r, r + 1))[0] for r in rows]
        return columns

    @property
    def _key(self) -> dict[str, Any]:
        labels = self.labels
        return {"colouring": labels and labels.colouring, "title": labels and labels.name}

    def _draw_directions(self, ax: Any, dots: Dots) -> None:
        draw_points(ax, dots, **self._key)
        draw_directions(ax, self.model, [0, 1])

    def _rebuilt(self, rows: Array, numbers: Array, description: str) -> Picture:
        names, counts = [f"row {row:,}" for row in numbers], default_counts(self.model)
        given = {"model": self.model, "canvas": self.canvas, "names": names, "counts": counts}
        draw = partial(draw_reconstructions, rows=rows, **given)  # type: ignore[arg-type]
        return Picture(embedded(draw, (4.9, 4.1)), f"{description} and their reconstructions")


def _culprit(model: Model, row: Array) -> str:
    misses = np.nan_to_num(np.abs(row - reconstructed(model, row[None])[0]))
    return feature_name(model, int(misses.argmax()))
