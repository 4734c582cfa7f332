"""The figures of an explanation and of the report. They need no display."""

import io
import textwrap
import warnings
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from survey_scorer.errors import UsageError
from survey_scorer.model.manifest import Manifest
from survey_scorer.spectra.grid import Flux
from survey_scorer.targets.files import save_file
from survey_scorer.targets.linelists import LANDMARKS
from survey_scorer.targets.occlusion import effect_unit
from survey_scorer.text import printable

if TYPE_CHECKING:
    from survey_scorer.targets.explanation import Explanation

FORMATS = (".png", ".pdf", ".svg")
INK, MUTED, FAINT, BLUE, ORANGE = "#1c2733", "#66737f", "#c9d1d8", "#2a6f9e", "#d9662b"
_SCORE_COLOURS = LinearSegmentedColormap.from_list("score", ["#a9cbe0", BLUE, "#6b3a78", ORANGE])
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
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.w_pad": 0.08,
    "legend.frameon": False,
}
_WAVELENGTH = "Wavelength in air, at rest (Å)"
_CLOSE_UPS = 6
_DRAWN_POINTS = 3500


def styled() -> Any:
    return matplotlib.rc_context(_STYLE)


def render(figure: Figure, suffix: str, dpi: int = 150) -> bytes:
    content = io.BytesIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(content, format=suffix.lstrip("."), dpi=dpi)
    return content.getvalue()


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
    figure = Figure(figsize=(12, 8.2))
    rows = figure.add_gridspec(3, height_ratios=(4, 27, 10))
    head, whole, details = (figure.add_subfigure(rows[row]) for row in range(3))
    rank = "not ranked" if pd.isna(star["rank"]) else f"rank {star['rank']}"
    flags = "".join(f", {flag}" for flag in star["quality_flags"])
    title = (
        f"{textwrap.shorten(printable(star['star']), 60)}: score {star['score']:.3f} "
        f"({star['score_low']:.3f} to {star['score_high']:.3f}), {rank}{flags}"
    )
    source = printable(PurePosixPath(star["best_source"]).name)
    if pd.notna(star["best_member"]):
        source += f", spectrum {star['best_member']}"
    about = f"{source}, by the model {explanation.model_id}, against {explanation.against}."
    notes = " ".join([about, *manifest.caveats])
    head.text(0.06, 0.55, title, size=14, weight="bold")
    head.text(0.06, 0.4, textwrap.fill(notes, 150), color=MUTED, va="top")

    spectrum, votes, effects = whole.subplots(3, sharex=True, height_ratios=(3, 1.3, 3))
    _draw_spectrum(spectrum, explanation.flux, manifest)
    _draw_votes(votes, explanation.votes, manifest)
    _draw_effects(effects, explanation)
    whole.align_ylabels()
    details.supxlabel(
        "The star in black, and what it is set against in colour", size=8, color=MUTED
    )
    features = explanation.features.head(_CLOSE_UPS).itertuples()
    for number, feature in enumerate(features, start=1):
        _draw_close_up(details.add_subplot(1, _CLOSE_UPS, number), explanation, number, feature)
    return figure


@styled()
def star_figure(flux: Flux, votes: ArrayLike, manifest: Manifest) -> Figure:
    figure = Figure(figsize=(10.5, 2.7))
    above, below = figure.subplots(2, sharex=True, height_ratios=(5, 2))
    _draw_spectrum(above, flux, manifest)
    _draw_votes(below, votes, manifest)
    below.set_xlabel(_WAVELENGTH)
    figure.align_ylabels()
    return figure


@styled()
def score_histogram(candidates: pd.DataFrame, threshold: float | None) -> Figure:
    figure = Figure(figsize=(4.6, 3.1))
    axes = figure.subplots()
    ranked = candidates[candidates["rank"].notna()]
    host = ranked["known_host"].fillna(False).astype(bool)
    others = "No known planet" if ranked["known_host"].notna().any() else "Ranked stars"
    edges = np.linspace(0, np.max(ranked["score"].to_numpy(), initial=0.05) * 1.02, 31).tolist()
    axes.hist(
        [ranked["score"][~host], ranked["score"][host]], edges, stacked=True, rwidth=0.88,
        color=(BLUE, ORANGE), label=(others, "Known host" if host.any() else ""),
    )  # fmt: skip
    if threshold is not None and threshold < edges[-1]:
        axes.axvline(threshold, color=MUTED, linestyle=":", label="Precision equals recall")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(xlabel="Score", ylabel="Stars", xlim=(0, edges[-1]))
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handlelength=1.2)
    return figure


@styled()
def sky_map(candidates: pd.DataFrame) -> Figure:
    """Equatorial, with east to the left. The best stars are drawn last."""
    figure = Figure(figsize=(6.2, 3.1))
    axes = figure.add_subplot(projection="mollweide")
    stars = candidates.dropna(subset=["ra", "dec"]).iloc[::-1]
    x, y = np.radians(180 - stars["ra"]), np.radians(stars["dec"])
    ranked, size = stars["rank"].notna(), float(np.clip(12_000 / (len(stars) + 1), 3, 45))
    axes.scatter(x[~ranked], y[~ranked], size / 2, FAINT, linewidths=0)
    top = np.max(stars["score"][ranked].to_numpy(), initial=0.05)
    dots = axes.scatter(
        x[ranked], y[ranked], size, stars["score"][ranked], cmap=_SCORE_COLOURS, vmin=0, vmax=top,
        linewidths=0, zorder=3,
    )  # fmt: skip
    hours = np.arange(4, 24, 4)
    axes.set_xticks(np.radians(180 - 15 * hours), [])
    for hour in hours:  # tick labels would lie under the stars
        plate = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.8}
        at = np.radians(180 - 15 * hour)
        axes.text(at, 0.1, f"{hour}h", ha="center", size=8, color=MUTED, bbox=plate, zorder=4)
    axes.set_yticks(np.radians(np.arange(-60, 61, 30)))
    axes.grid(color=FAINT, linewidth=0.5)
    figure.colorbar(dots, label="Score", shrink=0.7, aspect=22).outline.set_visible(False)
    return figure


def _draw_spectrum(axes: Axes, flux: Flux, manifest: Manifest) -> None:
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
        if grid.start < at < grid.end:
            axes.axvline(at, color=FAINT, linewidth=0.6, zorder=0)
            place = axes.get_xaxis_transform()
            axes.text(at, 1.02, name, transform=place, ha="center", size=7, color=MUTED)
    axes.set(xlim=(grid.start, grid.end), ylabel="Flux")


def _draw_votes(axes: Axes, votes: ArrayLike, manifest: Manifest) -> None:
    blue, red = np.array([manifest.preprocessing.bin_range(bin) for bin in manifest.voters]).T
    middle, heights = (blue + red) / 2, np.asarray(votes, dtype=float)
    voted = ~np.isnan(heights)
    axes.bar(middle[voted], heights[voted], 0.92 * (red - blue)[voted], color=BLUE)
    place = axes.get_xaxis_transform()
    for at in middle[~voted]:
        axes.text(at, 0.1, "no\ndata", transform=place, ha="center", size=6, color=MUTED)
    axes.set(ylabel="Vote", ylim=(0, None))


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
        xlabel=_WAVELENGTH, ylabel=f"Effect on the score\n({effect_unit(explanation.manifest)})"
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
    name = textwrap.shorten(printable(feature.line), 24) or f"{centre:.2f} Å"
    axes.set_title(f"{number}. {name}\n{feature.effect:+.2g}", size=9, color=colour)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.tick_params(labelsize=7)
