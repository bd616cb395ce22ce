"""The report's pictures, as data URIs."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from kanopy.arrays import Array
from kanopy.pages import COLOURS, data_uri, shortened, small_axes
from kanopy.tabular.report.effects import Effect

_BINS = 30
_DATA_COLOUR = "#d9dee5"


def shared_limits(effects: Collection[Effect], outputs: Sequence[int]) -> tuple[float, float]:
    """One scale for all, so that a weak effect looks weak."""
    drawn = [effect.mean[:, outputs] for effect in effects]
    drawn += [effect.band[..., outputs] for effect in effects if len(outputs) == 1]
    values = np.ma.masked_invalid(np.concatenate([curve.ravel() for curve in drawn]))
    margin = 0.06 * values.ptp() or 1
    return values.min() - margin, values.max() + margin


def effect_figure(effect: Effect, outputs: Sequence[int], label: str, limits: tuple[float, float]) -> str:
    figure, axes = small_axes(label) if effect.is_discrete else small_axes(str(effect.column.name), label)
    (_draw_levels if effect.is_discrete else _draw_curves)(axes, effect, outputs)
    (axes.set_xlim if effect.is_discrete else axes.set_ylim)(limits)
    return data_uri(figure)


def _draw_curves(axes: Axes, effect: Effect, outputs: Sequence[int]) -> None:
    points, data = effect.points, effect.column.dropna().to_numpy()
    for output, colour in zip(outputs, COLOURS, strict=False):
        axes.plot(points, effect.mean[:, output], color=colour, marker="." if len(points) < 16 else "")
    if len(outputs) == 1:
        axes.fill_between(points, *effect.band[..., outputs[0]], color=COLOURS[0], alpha=0.15, linewidth=0)
    places, ends = axes.convert_xunits(data), axes.convert_xunits(points[[0, -1]])
    counts, bins = np.histogram(places, np.linspace(ends[0], ends[1], _BINS + 1))
    heights = 0.22 * counts / counts.max()
    axes.stairs(heights, bins, fill=True, color=_DATA_COLOUR, transform=axes.get_xaxis_transform(), zorder=0)
    if data.dtype.kind == "M":
        axes.set_xlim(*ends)  # a margin could run past the year 9999
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _draw_levels(axes: Axes, effect: Effect, outputs: Sequence[int]) -> None:
    places, shares = np.arange(len(effect.points)), effect.column.value_counts(normalize=True)[effect.points]
    if len(outputs) == 1:
        axes.hlines(places, *effect.band[..., outputs[0]], color=COLOURS[0], alpha=0.25, linewidth=6)
    for output, colour, shift in zip(outputs, COLOURS, np.linspace(-0.3, 0.3, len(outputs) + 2)[1:], strict=False):
        axes.plot(effect.mean[:, output], places + shift, "o", color=colour)
    labels = (f"{point:g}" if isinstance(point, float) else str(point) for point in pd.Index(effect.points))
    names = [shortened(label, 16) or "empty" for label in labels]
    axes.set_yticks(places, [f"{name} ({share:.0%})" for name, share in zip(names, shares, strict=True)])
    axes.locator_params("x", nbins=4)
    axes.set_ylim(len(places) - 0.5, -0.5)


def residual_figures(truth: Array, predicted: Array, name: str) -> dict[str, str]:
    dots = {"s": 9, "alpha": float(np.clip(300 / len(truth), 0.15, 0.7)), "linewidths": 0, "rasterized": True}
    against, axes = small_axes(f"predicted {name}", f"actual {name}")
    axes.scatter(predicted, truth, color=COLOURS[0], **dots)  # type: ignore[arg-type]
    axes.axline((truth.mean(), truth.mean()), slope=1, color="0.3", linewidth=0.8)
    residuals, axes = small_axes(f"predicted {name}", "actual - predicted")
    axes.scatter(predicted, truth - predicted, color=COLOURS[0], **dots)  # type: ignore[arg-type]
    axes.axhline(0, color="0.3", linewidth=0.8)
    spread, axes = small_axes("actual - predicted", "rows")
    errors = truth - predicted
    axes.hist(
        errors, np.linspace(min(errors.min(), 0), max(errors.max(), 1e-300), _BINS + 1).tolist(), color=COLOURS[0]
    )
    figures = {"Actual against predicted": against, "Residuals": residuals, "Spread of the residuals": spread}
    return {title: data_uri(figure) for title, figure in figures.items()}
