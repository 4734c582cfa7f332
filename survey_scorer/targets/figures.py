"""The figure of an explanation, and the panels that the report shares. None needs a display."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from survey_scorer.errors import UsageError
from survey_scorer.model.manifest import Manifest
from survey_scorer.spectra.grid import Flux
from survey_scorer.targets.linelists import BLEND_SEPARATOR, LANDMARKS
from survey_scorer.targets.occlusion import effect_unit
from survey_scorer.targets.saving import save_file
from survey_scorer.targets.wording import describe_velocities, format_interval, full_name, shortened
from survey_scorer.text import printable

if TYPE_CHECKING:
    from survey_scorer.targets.explanation import Explanation

FORMATS = (".png", ".pdf", ".svg")
INK, MUTED, FAINT, BLUE, ORANGE = "#1c2733", "#66737f", "#c9d1d8", "#2a6f9e", "#d9662b"
#: Each instrument has a shape as well as a colour, for readers who cannot tell colours apart.
_INSTRUMENT_COLOURS = (BLUE, ORANGE, "#2f8a5b", "#6b3a78", MUTED)
_INSTRUMENT_MARKERS = "os^Dv<>"
_INSTRUMENTS_NAMED = 6
_MJD_2000 = 51544.5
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
_CLOSE_UPS = 6
_DRAWN_POINTS = 3500


def styled() -> Any:
    return matplotlib.rc_context(_STYLE)


def render(figure: Figure, suffix: str, dpi: int = 150) -> bytes:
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


def check_figure_path(path: str | Path) -> str:
    """The format that a path asks for."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise UsageError(f"cannot tell the format of {path}; end it in {', '.join(FORMATS)}")
    return suffix


def save_explanation(explanation: "Explanation", path: str | Path) -> None:
    """Draw an explanation to a PNG, PDF or SVG file."""
    suffix = check_figure_path(path)
    save_file(path, render(explanation_figure(explanation), suffix), overwrite=True)


@styled()
def explanation_figure(explanation: "Explanation") -> Figure:
    """The spectrum, the votes, the effect of each wavelength, and the strongest features."""
    star, manifest = explanation.candidate, explanation.manifest
    heights = [0.95, 5.4, 2.0, *([2.7] if len(explanation.velocities) else [])]
    figure = Figure(figsize=(12, sum(heights)))
    rows = figure.add_gridspec(len(heights), height_ratios=heights)
    head, whole, details = (figure.add_subfigure(rows[row]) for row in range(3))
    if len(explanation.velocities):
        foot = figure.add_subfigure(rows[3])
        axes = foot.subplots(gridspec_kw=margins(foot, 1.15, 0.2, 0.5, 0.7))
        draw_velocities(axes, explanation.velocities)
    rank = "not ranked" if pd.isna(star["rank"]) else f"rank {star['rank']}"
    flags = "".join(f", {flag}" for flag in star["quality_flags"])
    title = (
        f"{textwrap.shorten(printable(full_name(star)), 60)}: P(giant) {star['p_giant']:.3f} "
        f"({format_interval(star, 'p_giant', ' to ')}), score {star['score']:.3f}, "
        f"{rank}{flags}"
    )
    source = printable(PurePosixPath(star["best_source"]).name)
    if pd.notna(star["best_member"]):
        source += f", spectrum {star['best_member']}"
    about = f"{source}, by the model {explanation.model_id}, against {explanation.against}."
    notes = " ".join([about, describe_velocities(star), *manifest.caveats])
    head.text(0.06, 0.65, title, size=13, weight="bold")
    head.text(0.06, 0.52, textwrap.fill(notes, 150), color=MUTED, va="top")

    column = margins(whole, 1.15, 0.2, 0.5, 0.22) | {"hspace": 0.09, "height_ratios": (3, 1.3, 3)}
    spectrum, votes, effects = whole.subplots(3, sharex=True, gridspec_kw=column)
    draw_spectrum(spectrum, explanation.flux, manifest)
    draw_votes(votes, explanation.votes, manifest)
    _draw_effects(effects, explanation)
    align_y_labels([spectrum, votes, effects], 0.72)
    details.supxlabel(
        "The star in black, and what it is set against in colour", size=8, color=MUTED, y=0.04
    )
    row = details.add_gridspec(1, _CLOSE_UPS, wspace=0.3, **margins(details, 0.5, 0.2, 0.48, 0.42))
    features = explanation.features.head(_CLOSE_UPS).itertuples()
    for number, feature in enumerate(features, start=1):
        _draw_close_up(details.add_subplot(row[number - 1]), explanation, number, feature)
    return figure


def draw_velocities(axes: Axes, velocities: pd.DataFrame) -> None:
    """One star's rows of `velocities.parquet`, each instrument about its own weighted mean."""
    wide = velocities.groupby("instrument", dropna=False)["rv_ms"].agg(np.ptp).max() > 4000
    unit, scale = ("km/s", 1e-3) if wide else ("m/s", 1.0)
    start, days = velocities["mjd"].min(), np.ptp(velocities["mjd"].to_numpy())
    if days > 365:
        time, label = 2000 + (velocities["mjd"] - _MJD_2000) / 365.25, "Year"
    else:
        time, label = velocities["mjd"] - np.floor(start), f"Days from MJD {np.floor(start):.0f}"
    styles = zip(
        itertools.cycle(_INSTRUMENT_COLOURS), itertools.cycle(_INSTRUMENT_MARKERS), strict=False
    )
    drawn, labels = [], []
    for instrument, rows in velocities.groupby(velocities["instrument"].fillna("unnamed")):
        colour, marker = next(styles)
        weight = rows["rv_error_ms"].clip(lower=0.01).fillna(1) ** -2
        velocity = rows["rv_ms"] - np.average(rows["rv_ms"], weights=weight)
        bars = axes.errorbar(
            time[rows.index],
            scale * velocity,
            scale * rows["rv_error_ms"],
            fmt=marker,
            color=colour,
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
    """Pixels are averaged down to what a page can show. Gaps and blanked bands are left empty."""
    preprocessing = manifest.preprocessing
    grid = preprocessing.grid
    step = max(grid.pixels // _DRAWN_POINTS, 1)
    wavelength, shown, missing = (
        values[: grid.pixels // step * step].reshape(-1, step).mean(axis=1)
        for values in (grid.centres, flux, flux == 1)
    )
    shown[missing == 1] = np.nan
    for blue, red in preprocessing.blank if preprocessing.steps == "default" else ():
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
    blue, red = np.array([manifest.preprocessing.bin_range(bin) for bin in manifest.voters]).T
    middle, heights = (blue + red) / 2, np.asarray(votes, dtype=float)
    voted = ~np.isnan(heights)
    half_width = 0.46 * (red - blue)
    sides = zip(middle - half_width, middle + half_width, heights, strict=True)
    bars = [[(a, 0), (a, top), (b, top), (b, 0)] for a, b, top in sides if not np.isnan(top)]
    axes.add_collection(PolyCollection(bars, color=BLUE, linewidth=0), autolim=False)
    place = axes.get_xaxis_transform()
    for at in middle[~voted]:
        axes.text(at, 0.1, "no\ndata", transform=place, ha="center", size=6, color=MUTED)
    axes.set(ylabel="Vote", ylim=(0, 1.05 * np.max(heights[voted], initial=0.01)))


def _draw_effects(axes: Axes, explanation: "Explanation") -> None:
    grid, windows = explanation.manifest.preprocessing.grid, explanation.windows
    middle = grid.edges[windows["start"]] / 2 + grid.edges[windows["stop"]] / 2
    # A block that was hidden whole is drawn with the mean effect of its windows.
    pixels = windows["stop"] - windows["start"]
    share = np.minimum(pixels[windows["resolved"]].max() / pixels, 1)
    axes.vlines(middle, 0, windows["effect"] * share, color=FAINT, linewidth=0.8)
    axes.axhline(0, color=FAINT, linewidth=0.6)
    features = explanation.features
    colours = [ORANGE if effect > 0 else BLUE for effect in features["effect"]]
    axes.vlines(features["wavelength_air"], 0, features["effect"], colors=colours, linewidth=1.1)
    for number, (wavelength, effect, _) in enumerate(features.to_numpy()[:_CLOSE_UPS], start=1):
        offset = (0, 3) if effect > 0 else (0, -10)
        axes.annotate(
            str(number), (wavelength, effect), offset, textcoords="offset points", ha="center"
        )
    axes.margins(y=0.12)
    axes.set(
        xlabel=WAVELENGTH_LABEL,
        ylabel=f"Effect on the score\n({effect_unit(explanation.manifest)})",
    )


def _draw_close_up(axes: Axes, explanation: "Explanation", number: int, feature: Any) -> None:
    grid, windows = explanation.manifest.preprocessing.grid, explanation.windows
    width = grid.step * (windows["stop"] - windows["start"])[windows["resolved"]].max()
    centre = feature.wavelength_air
    near = grid.between(centre - 3 * width, centre + 3 * width)
    colour = ORANGE if feature.effect > 0 else BLUE
    axes.plot(grid.centres[near], explanation.baseline[near], color=colour, linewidth=0.9)
    axes.plot(grid.centres[near], explanation.flux[near], color=INK, linewidth=0.9)
    axes.axvspan(centre - width / 2, centre + width / 2, color=colour, alpha=0.12, linewidth=0)
    strongest, *others = feature.line.split(BLEND_SEPARATOR)
    name = shortened(printable(strongest), 24) + ", blend" * bool(others) or f"{centre:.2f} Å"
    axes.set_title(f"{number}. {name}\n{feature.effect:+.2g}", size=9, color=colour)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.tick_params(labelsize=7)
