"""Puts what is known of a star into words."""

from typing import Any, TypeAlias

import pandas as pd

from survey_scorer.targets.formatting import format_cell
from survey_scorer.text import counted

#: A row of the candidates.
StarRow: TypeAlias = pd.Series | dict[str, Any]
#: From this `p_companion` on, a companion is worth mentioning.
LIKELY_COMPANION = 0.1
UNDECIDED = "undecided"


def shortened(text: str, most: int) -> str:
    """Cut text to at most so many characters, ending it with an ellipsis if it was longer."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def full_name(star: StarRow) -> str:
    """A star's name with any familiar one, such as `HD 10700 (tau Cet)`."""
    familiar = star["familiar_name"]
    return star["star"] if pd.isna(familiar) else f"{star['star']} ({familiar})"


def known_planets(star: StarRow) -> str:
    """A star's planets, as in `55 Cnc b, c, d`, or `none`, or `undecided` if that is not known."""
    planets = star["known_planets"]
    if pd.isna(planets) or planets == "":
        if pd.isna(star["known_host"]):
            return UNDECIDED
        if not star["known_host"]:
            return "none"
        # A folder of version 0.1.0 has the host's name, but not its planets'.
        return f"yes (as {format_cell('host_name', star['host_name'])})"
    # A planet that follows another of the same host is written as its letter alone.
    words, last_host = [], None
    for host, space, letter in sorted(name.rpartition(" ") for name in str(planets).split(", ")):
        words.append(letter if host == last_host else host + space + letter)
        last_host = host
    return format_cell("known_planets", words)


def format_interval(star: StarRow, column: str, between: str) -> str:
    """Write the 95% interval of the `column` `p_giant` or `score`, with `between` in the middle.

    If its ends round alike it is one figure, which never claims certainty.
    """
    low = format_cell(column, star[f"{column}_low"])
    high = format_cell(column, star[f"{column}_high"])
    if low != high:
        return f"{low}{between}{high}"
    return {"0.000": "under 0.001", "1.000": "over 0.999"}.get(low, low)


def describe_velocities(star: StarRow) -> str:
    """Say in a few sentences what a star's velocities did to its probability of a giant."""
    if pd.isna(star["searched"]) or pd.isna(star["n_velocities"]) or not star["n_velocities"]:
        return "It has no usable velocities, so its probability of a giant is its score."
    if star["n_velocities"] == 1:
        return "It has a velocity from only one night, so its probability of a giant is its score."
    score, p_giant = format_cell("score", star["score"]), format_cell("p_giant", star["p_giant"])
    if score == p_giant:
        change = f"leave its probability of a giant at {score}"
    else:
        verb = "raise" if star["p_giant"] > star["score"] else "lower"
        change = f"{verb} its probability of a giant from {score} to {p_giant}"
    scatter = "" if pd.isna(star["rv_rms_ms"]) else f" ({star['rv_rms_ms']:,.1f} m/s rms)"
    text = (
        f"The velocities of {counted(star['n_velocities'], 'night')}{scatter} {change}. "
        f"They would have shown {star['searched']:.0%} of giant planets."
    )
    if pd.notna(star["p_companion"]) and star["p_companion"] >= LIKELY_COMPANION:
        text += f" A star or brown dwarf orbits it with a probability of {star['p_companion']:.2f}."
    return text


def sexagesimal(column: str, degrees: float) -> str:
    """Write an `ra` as `22:57:28.0` in hours, or a `dec` as `+20:46:08`; empty if it is missing."""
    if pd.isna(degrees):
        return ""
    if column == "ra":
        minutes, tenths = divmod(round(degrees * 2400) % 864_000, 600)
        return f"{minutes // 60:02}:{minutes % 60:02}:{tenths / 10:04.1f}"
    minutes, seconds = divmod(round(abs(degrees) * 3600), 60)
    return f"{'-' if degrees < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
