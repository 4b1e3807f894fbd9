"""What all of a model's functions of rows do: fill gaps, centre tiles, and name a bad entry."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pca_dask.blocks import Array, Block
from pca_dask.features import naming
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.gaps import filled
from pca_dask.kernels.tiles import Scratch, shift_into, spans
from pca_dask.model import Model
from pca_dask.projection.row_map import RowMap

_TILE_ENTRIES = 1 << 17


def tile_rows(n_features: int) -> int:
    """Cache-sized, but with enough rows to pay for streaming the components through."""
    return max(_TILE_ENTRIES // n_features, min(256, 32 * _TILE_ENTRIES // n_features), 1)


class ModelMap(RowMap):
    def __init__(self, model: Model) -> None:
        self.model = self.record = model
        self.flops_per_entry = 2 * model.n_components
        allowed = ~model.present | model.fills_gaps
        self._fill = np.where(allowed, np.nan_to_num(model.mean), np.nan) if allowed.any() else None
        self.scratch_bytes = 32 * tile_rows(model.n_features) * model.n_features

    def _without_gaps(self, block: Block) -> Block:
        """Put the mean wherever the model allows a gap."""
        if self._fill is None:
            return block
        return replace(block, values=filled(block.values, self._fill))

    def _centred_tiles(self, block: Block, shift: Array) -> Iterator[tuple[slice, Array]]:
        scratch = Scratch(shift.dtype)
        for rows in spans(block.values.shape[0], tile_rows(len(shift))):
            values = self._without_gaps(Block(block.values[rows])).values
            yield rows, shift_into(scratch.shaped(*values.shape), values, shift)

    def _checked(self, result: Array, block: Block) -> Array:
        if not np.isfinite(result.sum()):
            with naming(self.model.features):
                require_finite(self._without_gaps(block))
        return result


def inverse(gain: Array) -> Array:
    return np.divide(1, gain, out=np.zeros_like(gain), where=gain != 0)
