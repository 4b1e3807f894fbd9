"""Pictures that a page carries inside itself."""

import gc
import io
import warnings
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Text stays text, so that the browser finds a font for any script. The salt makes reruns agree.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "pca-dask", "axes.titlesize": "medium"}
_DPI = 130


def embedded(draw: Callable[[Axes], Any], size: tuple[float, float]) -> str:
    """A `data:` address of an SVG picture, drawn without pyplot, which would need a display."""
    stream = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(size, layout="compressed")
        draw(figure.add_subplot())
        about = {"Date": None, "Creator": None}
        figure.savefig(stream, format="svg", dpi=_DPI, metadata=about, bbox_inches="tight")
    figure.clear()
    gc.collect(1)  # a figure is a web of cycles, and holds its pixels until they are found
    # Not base64: most of the bytes are pixels, which are in base64 already.
    return "data:image/svg+xml," + quote(stream.getvalue(), safe="/+=:;,")
