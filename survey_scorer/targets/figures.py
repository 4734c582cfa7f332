"""Draws the explanation of a star."""

import textwrap
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from survey_scorer.errors import UsageError
from survey_scorer.targets.linelists import BLEND_SEPARATOR
from survey_scorer.targets.occlusion import effect_unit
from survey_scorer.targets.panels import (
    BLUE,
    FAINT,
    INK,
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
from survey_scorer.targets.saving import save_file
from survey_scorer.targets.wording import describe_velocities, format_interval, full_name, shortened
from survey_scorer.text import printable

if TYPE_CHECKING:
    from survey_scorer.targets.explanation import Explanation

FORMATS = (".png", ".pdf", ".svg")
#: This many of the strongest features get a panel of their own.
_CLOSE_UPS = 6
#: The height of the title, and of each line of the notes below it.
_TITLE_INCHES, _LINE_INCHES = 0.5, 0.15


def check_figure_path(path: str | Path) -> str:
    """Return the suffix of a figure's path. Raises `UsageError` unless it is one of `FORMATS`."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise UsageError(f"cannot tell the format of {path}; end it in {', '.join(FORMATS)}")
    return suffix


def save_explanation(explanation: "Explanation", path: str | Path) -> None:
    """Draw a star's spectrum, the wavelengths that move its score, and its velocities.

    Parameters
    ----------
    explanation
        The result of `survey_scorer.explain_star`.
    path
        The `.png`, `.pdf` or `.svg` file to write. One that exists is replaced.

    Raises
    ------
    UsageError
        If the path has another suffix.
    """
    suffix = check_figure_path(path)
    save_file(path, render(_explanation_figure(explanation), suffix), overwrite=True)


@styled()
def _explanation_figure(explanation: "Explanation") -> Figure:
    """Lay out the heading, the whole spectrum, the close-ups and any velocities, from the top."""
    has_velocities = len(explanation.velocities) > 0
    notes = _notes(explanation)
    heights = [_TITLE_INCHES + _LINE_INCHES * len(notes), 5.4, 2.0]
    if has_velocities:
        heights.append(2.7)
    figure = Figure(figsize=(12, sum(heights)))
    rows = figure.add_gridspec(len(heights), height_ratios=heights)
    head = figure.add_subfigure(rows[0])
    head.text(0.06, 1 - 0.33 / heights[0], _title(explanation.candidate), size=13, weight="bold")
    head.text(0.06, 1 - 0.45 / heights[0], "\n".join(notes), color=MUTED, va="top")
    _draw_whole_spectrum(figure.add_subfigure(rows[1]), explanation)
    _draw_close_ups(figure.add_subfigure(rows[2]), explanation)
    if has_velocities:
        part = figure.add_subfigure(rows[3])
        axes = part.subplots(gridspec_kw=margins(part, 1.15, 0.2, 0.5, 0.7))
        draw_velocities(axes, explanation.velocities)
    return figure


def _title(star: pd.Series) -> str:
    rank = "not ranked" if pd.isna(star["rank"]) else f"rank {star['rank']}"
    facts = [
        f"P(giant) {star['p_giant']:.3f} ({format_interval(star, 'p_giant', ' to ')})",
        f"score {star['score']:.3f}",
        rank,
        *star["quality_flags"],
    ]
    return f"{textwrap.shorten(printable(full_name(star)), 60)}: {', '.join(facts)}"


def _notes(explanation: "Explanation") -> list[str]:
    """The lines below the title: what was compared, what the velocities did, and any caveats."""
    star = explanation.candidate
    source = printable(PurePosixPath(star["best_source"]).name)
    if pd.notna(star["best_member"]):
        source = f"Spectrum {star['best_member']} of {source}"
    about = (
        f"{source} is scored by the model {explanation.model_id}, "
        f"and compared with {explanation.against}."
    )
    notes = " ".join([about, describe_velocities(star), *explanation.manifest.caveats])
    return textwrap.wrap(notes, 150)


def _draw_whole_spectrum(part: SubFigure, explanation: "Explanation") -> None:
    """Draw the flux, the votes and the effects, above one axis of wavelength."""
    layout = margins(part, 1.15, 0.2, 0.5, 0.22) | {"hspace": 0.09, "height_ratios": (3, 1.3, 3)}
    spectrum, votes, effects = part.subplots(3, sharex=True, gridspec_kw=layout)
    draw_spectrum(spectrum, explanation.flux, explanation.manifest)
    draw_votes(votes, explanation.votes, explanation.manifest)
    _draw_effects(effects, explanation)
    align_y_labels([spectrum, votes, effects], 0.72)


def _draw_close_ups(part: SubFigure, explanation: "Explanation") -> None:
    part.supxlabel(
        "The strongest features. The star is in black. The spectrum that it is compared with is in "
        "orange where the difference raises the score, and in blue where it lowers it.",
        size=8,
        color=MUTED,
        y=0.04,
    )
    row = part.add_gridspec(1, _CLOSE_UPS, wspace=0.3, **margins(part, 0.5, 0.2, 0.48, 0.42))
    for place, feature in enumerate(explanation.features.head(_CLOSE_UPS).itertuples()):
        _draw_close_up(part.add_subplot(row[place]), explanation, place + 1, feature)


def _draw_effects(axes: Axes, explanation: "Explanation") -> None:
    """Draw every window's effect in grey, and the features' in colour with the first numbered."""
    grid, windows = explanation.manifest.preprocessing.grid, explanation.windows
    middle = grid.edges[windows["start"]] / 2 + grid.edges[windows["stop"]] / 2
    # A block that was replaced whole is drawn with the mean effect of its windows.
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
    """Draw the star and the baseline around one row of `explanation.features`."""
    grid, windows = explanation.manifest.preprocessing.grid, explanation.windows
    width = grid.step * (windows["stop"] - windows["start"])[windows["resolved"]].max()
    centre = feature.wavelength_air
    near = grid.between(centre - 3 * width, centre + 3 * width)
    colour = ORANGE if feature.effect > 0 else BLUE
    axes.plot(grid.centres[near], explanation.baseline[near], color=colour, linewidth=0.9)
    axes.plot(grid.centres[near], explanation.flux[near], color=INK, linewidth=0.9)
    axes.axvspan(centre - width / 2, centre + width / 2, color=colour, alpha=0.12, linewidth=0)
    strongest, *others = feature.line.split(BLEND_SEPARATOR)
    name = shortened(printable(strongest), 24) or f"{centre:.2f} Å"
    if others:
        name += ", blend"
    axes.set_title(f"{number}. {name}\n{feature.effect:+.2g}", size=9, color=colour)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.tick_params(labelsize=7)
