"""Draws the figures of the report. Most are narrow, so that their labels can be read on a phone."""

import base64

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from survey_scorer.model.manifest import Manifest
from survey_scorer.spectra.grid import Flux
from survey_scorer.targets.panels import (
    BLUE,
    FAINT,
    MUTED,
    ORANGE,
    WAVELENGTH_LABEL,
    align_y_labels,
    draw_spectrum,
    draw_velocities,
    draw_votes,
    margins,
    render,
    styled,
)

#: The widths of a figure, in inches. A narrow one's labels are 11 pixels high on a phone's screen
#: of 390 pixels.
_NARROW, _WIDE = 4.0, 10.5
_COLOURS = LinearSegmentedColormap.from_list("p_giant", ["#a9cbe0", BLUE, "#6b3a78", ORANGE])


def as_data_url(figure: Figure, dpi: int = 200) -> str:
    """Render a figure into a URL that holds the image itself, so the page needs no other file."""
    return "data:image/webp;base64," + base64.b64encode(render(figure, ".webp", dpi)).decode()


@styled()
def velocity_figure(velocities: pd.DataFrame) -> Figure:
    """Draw one star's rows of `velocities.parquet`."""
    figure = Figure(figsize=(_NARROW, 2.5), layout="constrained")
    draw_velocities(figure.subplots(), velocities)
    return figure


class StarFigure:
    """Draws the spectrum and the votes of one star after another.

    It reuses one figure, since axes take longer to make than to draw.
    """

    @styled()
    def __init__(self, manifest: Manifest, *, narrow: bool = False) -> None:
        self._manifest, self._narrow = manifest, narrow
        self._figure = Figure(figsize=(_NARROW if narrow else _WIDE, 2.5))
        column = margins(self._figure, 0.66, 0.18, 0.46, 0.2) | {"hspace": 0.14}
        self._above, self._below = self._figure.subplots(
            2, sharex=True, height_ratios=(5, 2), gridspec_kw=column
        )
        self._below.set_xlabel(WAVELENGTH_LABEL)
        align_y_labels([self._above, self._below], 0.48)

    @styled()
    def of(self, flux: Flux, votes: ArrayLike) -> Figure:
        """Draw this star in place of the last, and return the figure."""
        for axes in self._above, self._below:
            for artist in [*axes.lines, *axes.texts, *axes.collections]:
                artist.remove()
            axes.relim()
        draw_spectrum(self._above, flux, self._manifest, narrow=self._narrow)
        draw_votes(self._below, votes, self._manifest)
        return self._figure


@styled()
def histogram(candidates: pd.DataFrame) -> Figure:
    """Draw the histogram of `p_giant` for the ranked stars, with the known hosts marked."""
    figure = Figure(figsize=(_NARROW, 2.7), layout="constrained")
    axes = figure.subplots()
    ranked = candidates.loc[candidates["rank"].notna(), ["p_giant", "known_host"]]
    p_giant = ranked["p_giant"].to_numpy()
    is_host = ranked["known_host"].fillna(False).to_numpy(bool)
    edges = np.linspace(0, np.max(p_giant, initial=0.05) * 1.02, 31).tolist()
    axes.hist(
        [p_giant[~is_host], p_giant[is_host]],
        edges,
        stacked=True,
        rwidth=0.88,
        color=(BLUE, ORANGE),
        label=("Other stars", "Known hosts"),
    )
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel="P(giant)", ylabel="Stars", xlim=(0, edges[-1]))
    if is_host.any():
        figure.legend(loc="outside upper center", ncols=2, columnspacing=1, handlelength=1.2)
    return figure


@styled()
def sky_map(candidates: pd.DataFrame) -> Figure:
    """Draw the stars on an equatorial map, with east to the left and the best stars on top."""
    figure = Figure(figsize=(_NARROW, 2.7), layout="constrained")
    axes = figure.add_subplot(projection="mollweide")
    stars = candidates.dropna(subset=["ra", "dec"]).iloc[::-1]
    x, y = np.radians(180 - stars["ra"]), np.radians(stars["dec"])
    ranked = stars["rank"].notna()
    size = float(np.clip(6_000 / (len(stars) + 1), 2, 25))
    axes.scatter(x[~ranked], y[~ranked], size / 2, FAINT, linewidths=0)
    # A joined table may have replaced `p_giant` by text.
    p_giant = pd.to_numeric(stars["p_giant"][ranked], errors="coerce").fillna(0).to_numpy(float)
    dots = axes.scatter(
        x[ranked],
        y[ranked],
        size,
        p_giant,
        cmap=_COLOURS,
        vmin=0,
        vmax=np.max(p_giant, initial=0.05),
        linewidths=0,
        zorder=3,
    )
    hours = np.arange(4, 24, 4)
    axes.set_xticks(np.radians(180 - 15 * hours), [])
    layer = 4 if len(stars) > 300 else 2  # A crowd of stars would hide the hours.
    for hour in hours:
        plate = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.8}
        at = np.radians(180 - 15 * hour)
        axes.text(at, 0.1, f"{hour}h", ha="center", size=8, color=MUTED, bbox=plate, zorder=layer)
    axes.set_yticks(np.radians(np.arange(-60, 61, 30)))
    axes.grid(color=FAINT, linewidth=0.5)
    bar = figure.colorbar(dots, label="P(giant)", location="bottom", shrink=0.7, aspect=28)
    bar.outline.set_visible(False)
    return figure
