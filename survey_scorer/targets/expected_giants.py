"""How many new giant planets a list of stars should hold."""

from typing import NamedTuple

import pandas as pd

from survey_scorer.targets.wording import counted


class Expectation(NamedTuple):
    giants: float
    """The sum of `p_giant` over the ranked stars that have no known giant."""
    undecided_giants: float
    """The part of that sum from stars whose `known_giant` is null."""
    stars: int
    undecided_stars: int
    known_giants: int
    unranked: int
    without_velocities: int
    """How many stars of the sum count as never searched. One night shows no more than none."""

    def __str__(self) -> str:
        return f"Expected new giants: {_rounded(self.giants)}. {self.method}"

    @property
    def method(self) -> str:
        """What was summed, and how the stars were counted of which less is known."""
        sentences = [f"That is the sum of p_giant over {counted(self.stars, 'star')}"]
        left_out = {"with a known giant": self.known_giants, "unranked": self.unranked}
        if any(left_out.values()):
            parts = [f"{count:,} {kind}" for kind, count in left_out.items() if count]
            sentences[0] += f", leaving out {' and '.join(parts)}"
        if self.undecided_stars:
            sentences.append(
                f"It includes {_rounded(self.undecided_giants)} from "
                f"{counted(self.undecided_stars, 'star')} that may already have a known one"
            )
        if self.without_velocities:
            sentences.append(
                f"The run has no velocities for {self.without_velocities:,} of the "
                f"{self.stars:,}, so the sum is too high if others have searched them already"
            )
        return ". ".join(sentences) + "."

    @property
    def figure(self) -> str:
        return _rounded(self.giants)


def expect_new_giants(stars: pd.DataFrame) -> Expectation:
    """A star with a known giant adds nothing, and nor does one whose spectra are all flagged."""
    ranked = stars["rank"].notna()
    known = ranked & stars["known_giant"].fillna(False).astype(bool)
    summed = ranked & ~known
    undecided = summed & stars["known_giant"].isna()
    p_giant = stars["p_giant"]
    return Expectation(
        giants=float(p_giant[summed].sum()),
        undecided_giants=float(p_giant[undecided].sum()),
        stars=int(summed.sum()),
        undecided_stars=int(undecided.sum()),
        known_giants=int(known.sum()),
        unranked=int((~ranked).sum()),
        without_velocities=int((summed & (stars["n_velocities"].fillna(0) < 2)).sum()),
    )


def _rounded(giants: float) -> str:
    return f"{giants:,.{2 if giants < 1 else 1}f}"
