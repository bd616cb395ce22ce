"""Pictures for a page, in one style."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#1f5fa8", "#d1495b", "#2a9d6f", "#e08e0b", "#7b4fb5", "#00a0b0", "#8c564b", "#d660b5", "#666666", "#9aa020")
_STYLE = {
    "svg.fonttype": "none",  # the browser then sets the text, and has fonts for every script
    "svg.hashsalt": "kanopy",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
}


@contextmanager
def page_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def data_uri(figure: Figure) -> str:
    figure.savefig(picture := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"


def shortened(text: str, most: int = 30) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def small_axes(x_label: str, y_label: str = "") -> tuple[Figure, Axes]:
    figure = Figure((3.8, 2.7), layout="constrained")
    axes = figure.add_subplot(xlabel=shortened(x_label, 44), ylabel=shortened(y_label))
    axes.locator_params(nbins=5)
    return figure, axes
