"""Counts how many new giant planets a list of stars should hold."""

from typing import NamedTuple

import pandas as pd

from survey_scorer.text import counted


class Expectation(NamedTuple):
    """The number of new giants expected in a list, and how its stars were counted."""

    giants: float
    """The sum of `p_giant` over the ranked stars that have no known giant."""
    undecided_giants: float
    """The part of that sum from stars whose `known_giant` is null."""
    stars: int
    """How many stars are in the sum."""
    undecided_stars: int
    """How many stars of the sum have a `known_giant` that is null."""
    without_velocities: int
    """How many stars of the sum count as never searched: those with one night of velocities or
    none."""
    known_giants: int
    """How many stars are left out of the sum because they have a known giant."""
    unranked: int
    """How many are left out because they have no rank."""
    has_planets: bool
    """Whether the run had a table of planets."""

    def __str__(self) -> str:
        """The number, what was summed, and what may make the sum too high."""
        sentences = [f"Expected new giants: {self.rounded}.", self._method()]
        if self.undecided_stars:
            sentences.append(self._caveat_on_planets())
        if self.without_velocities:
            sentences.append(self._caveat_on_velocities())
        return " ".join(sentences)

    @property
    def rounded(self) -> str:
        """The expected number, as it is printed."""
        return _rounded(self.giants)

    def _method(self) -> str:
        left_out = []
        if self.known_giants:
            left_out.append(f"{self.known_giants:,} with a known giant")
        if self.unranked:
            left_out.append(f"{self.unranked:,} unranked")
        method = f"That is the sum of p_giant over {counted(self.stars, 'star')}"
        return f"{method}, leaving out {' and '.join(left_out)}." if left_out else f"{method}."

    def _caveat_on_planets(self) -> str:
        if not self.has_planets:
            return "The run had no table of planets, so that may include giants already known."
        return (
            f"It includes {_rounded(self.undecided_giants)} from "
            f"{counted(self.undecided_stars, 'star')} that may already have a known one."
        )

    def _caveat_on_velocities(self) -> str:
        if self.without_velocities < self.stars:
            which = f"{self.without_velocities:,} of the {self.stars:,}"
        else:
            which = "that star" if self.stars == 1 else "any of them"
        them = "it" if self.without_velocities == 1 else "them"
        return (
            f"The run has no velocities for {which}, so the sum is too high if others have "
            f"searched {them} already."
        )


def expect_new_giants(stars: pd.DataFrame, *, has_planets: bool = True) -> Expectation:
    """Sum `p_giant` over a list of candidates, whose run `has_planets` if it had such a table.

    A star with a known giant adds nothing, and nor does one whose spectra are all flagged.
    """
    is_ranked = stars["rank"].notna()
    has_known_giant = is_ranked & stars["known_giant"].fillna(False).astype(bool)
    is_summed = is_ranked & ~has_known_giant
    is_undecided = is_summed & stars["known_giant"].isna()
    is_unsearched = is_summed & (stars["n_velocities"].fillna(0) < 2)
    return Expectation(
        giants=float(stars["p_giant"][is_summed].sum()),
        undecided_giants=float(stars["p_giant"][is_undecided].sum()),
        stars=int(is_summed.sum()),
        undecided_stars=int(is_undecided.sum()),
        without_velocities=int(is_unsearched.sum()),
        known_giants=int(has_known_giant.sum()),
        unranked=int((~is_ranked).sum()),
        has_planets=has_planets,
    )


def _rounded(giants: float) -> str:
    return f"{giants:,.2f}" if giants < 1 else f"{giants:,.1f}"
