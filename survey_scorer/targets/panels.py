"""The style and the panels that the report and the figure of an explanation share.

Nothing here needs a display.
"""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from survey_scorer.model.manifest import Manifest
from survey_scorer.spectra.grid import Flux
from survey_scorer.stars.astrometry import MJD_2000, YEAR_DAYS
from survey_scorer.targets.linelists import LANDMARKS
from survey_scorer.targets.wording import shortened
from survey_scorer.text import printable

INK, MUTED, FAINT, BLUE, ORANGE = "#1c2733", "#66737f", "#c9d1d8", "#2a6f9e", "#d9662b"
#: Each instrument has a shape as well as a colour, for readers who cannot tell colours apart.
_INSTRUMENT_COLOURS = (BLUE, ORANGE, "#2f8a5b", "#6b3a78", MUTED)
_INSTRUMENT_MARKERS = "os^Dv<>"
#: The legend names at most this many instruments.
_INSTRUMENTS_NAMED = 6
_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a star's name is text
    "text.usetex": False,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    # A layout engine doubles a figure's time, so only those that ask for one have one.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.titley": 1.0,
    "figure.constrained_layout.w_pad": 0.08,
    "legend.frameon": False,
}
WAVELENGTH_LABEL = "Wavelength in air, at rest (Å)"
#: A quick encoding, which makes a figure a little larger and no worse.
_ENCODING: dict[str, dict[str, Any]] = {
    ".webp": {"pil_kwargs": {"method": 2}},
    ".png": {"pil_kwargs": {"compress_level": 3}},
}
#: A spectrum is averaged down to no fewer points than this.
_DRAWN_POINTS = 3500


def styled() -> Any:
    """A context, or a decorator, within which figures are drawn in our style."""
    return matplotlib.rc_context(_STYLE)


def render(figure: Figure, suffix: str, dpi: int = 150) -> bytes:
    """The content of a figure's file, in the format of a suffix such as `.png`."""
    content = io.BytesIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(content, format=suffix.lstrip("."), dpi=dpi, **_ENCODING.get(suffix, {}))
    return content.getvalue()


def margins(
    figure: Figure | SubFigure, left: float, right: float, bottom: float, top: float
) -> dict[str, float]:
    """The keywords of a grid of axes that leave so many inches free at each side of a figure."""
    width, height = figure.bbox.width / figure.dpi, figure.bbox.height / figure.dpi
    return {
        "left": left / width,
        "right": 1 - right / width,
        "bottom": bottom / height,
        "top": 1 - top / height,
    }


def align_y_labels(column: Iterable[Axes], inches: float) -> None:
    """Put the labels of some axes' y axes at one distance to their left."""
    for axes in column:
        axes.yaxis.set_label_coords(-inches * axes.figure.dpi / axes.bbox.width, 0.5)


def draw_velocities(axes: Axes, velocities: pd.DataFrame) -> None:
    """Draw one star's rows of `velocities.parquet`, each instrument about its weighted mean."""
    widest_ms = velocities.groupby("instrument", dropna=False)["rv_ms"].agg(np.ptp).max()
    unit, scale = ("km/s", 1e-3) if widest_ms > 4000 else ("m/s", 1.0)
    start, days = velocities["mjd"].min(), np.ptp(velocities["mjd"].to_numpy())
    if days > 365:
        time, label = 2000 + (velocities["mjd"] - MJD_2000) / YEAR_DAYS, "Year"
    else:
        time, label = velocities["mjd"] - np.floor(start), f"Days from MJD {np.floor(start):.0f}"
    drawn, labels = [], []
    by_instrument = velocities.groupby(velocities["instrument"].fillna("unnamed"))
    for number, (instrument, rows) in enumerate(by_instrument):
        weight = rows["rv_error_ms"].clip(lower=0.01).fillna(1) ** -2
        velocity = rows["rv_ms"] - np.average(rows["rv_ms"], weights=weight)
        bars = axes.errorbar(
            time[rows.index],
            scale * velocity,
            scale * rows["rv_error_ms"],
            fmt=_INSTRUMENT_MARKERS[number % len(_INSTRUMENT_MARKERS)],
            color=_INSTRUMENT_COLOURS[number % len(_INSTRUMENT_COLOURS)],
            markersize=3.5,
            elinewidth=0.8,
        )
        drawn.append(bars)
        labels.append(shortened(printable(str(instrument)), 24))
    axes.axhline(0, color=FAINT, linewidth=0.6, zorder=0)
    axes.legend(
        drawn[:_INSTRUMENTS_NAMED],
        labels[:_INSTRUMENTS_NAMED],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        borderaxespad=0,
        handletextpad=0.1,
        columnspacing=0.8,
    )
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel=label, ylabel=f"Velocity ({unit})")


def draw_spectrum(axes: Axes, flux: Flux, manifest: Manifest, *, narrow: bool = False) -> None:
    """Draw a normalised spectrum, and mark its best known lines, or fewer of them if `narrow`.

    Pixels are averaged down to what a page can show. Gaps and blanked bands are left empty.
    """
    preprocessing = manifest.preprocessing
    grid = preprocessing.grid
    step = max(grid.pixels // _DRAWN_POINTS, 1)

    def averaged(values: np.ndarray) -> np.ndarray:
        return values[: grid.pixels // step * step].reshape(-1, step).mean(axis=1)

    wavelength, shown = averaged(grid.centres), averaged(flux)
    share_in_gap = averaged(flux == 1)
    shown[share_in_gap == 1] = np.nan
    if preprocessing.steps == "default":
        for blue, red in preprocessing.blank:
            shown[(wavelength > blue) & (wavelength < red)] = np.nan
    axes.plot(wavelength, shown, color=INK, linewidth=0.45)
    for name, at in LANDMARKS.items():
        crowded = narrow and name in ("H-delta", "G band")
        if grid.start < at < grid.end and not crowded:
            axes.axvline(at, color=FAINT, linewidth=0.6, zorder=0)
            place = axes.get_xaxis_transform()
            axes.text(at, 1.02, name, transform=place, ha="center", size=8, color=MUTED)
    axes.set(xlim=(grid.start, grid.end), ylabel="Flux")


def draw_votes(axes: Axes, votes: ArrayLike, manifest: Manifest) -> None:
    """Draw each voter's vote as a bar over its bin of wavelength."""
    blue, red = np.array([manifest.preprocessing.bin_range(bin) for bin in manifest.voters]).T
    middle, heights = (blue + red) / 2, np.asarray(votes, dtype=float)
    voted = ~np.isnan(heights)
    half_width = 0.46 * (red - blue)
    bars = []
    for centre, half, top in zip(middle[voted], half_width[voted], heights[voted], strict=True):
        left, right = centre - half, centre + half
        bars.append([(left, 0), (left, top), (right, top), (right, 0)])
    axes.add_collection(PolyCollection(bars, color=BLUE, linewidth=0), autolim=False)
    place = axes.get_xaxis_transform()
    for at in middle[~voted]:
        axes.text(at, 0.1, "no\ndata", transform=place, ha="center", size=6, color=MUTED)
    axes.set(ylabel="Vote", ylim=(0, 1.05 * np.max(heights[voted], initial=0.01)))
