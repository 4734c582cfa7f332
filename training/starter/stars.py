"""Deciding what each MILES star is used for: training, setting the [Fe/H] scale, or an example."""

from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.labels.splits import Splits, star_folds
from training.starter.miles import is_fgk_dwarf, read_parameters

CATALOGUED = Path(__file__).with_name("catalogued.csv")
#: Its columns of [Fe/H] on the scale of the searched stars, and whose they are.
REFERENCES = {"brewer_feh": "Brewer et al. 2016", "adibekyan_feh": "Adibekyan et al. 2012"}
WORK = Path("build/starter")

#: The stars of `examples/`, which are kept out of training. The last three are there to be flagged.
EXAMPLES = tuple(
    f"HD {number}"
    for numbers in (
        (217014, 75732, 120136, 9826, 95128, 145675, 186427, 117176, 22049),
        (10700, 115617, 69830, 186408, 185144, 4628, 20630, 114710, 102870, 182572, 6582, 103095),
        (85503, 95735, 97633),
    )
    for number in numbers
)


def read_miles_stars(wheel: Path) -> pd.DataFrame:
    """Read the stars that have a published temperature, with `catalogued.csv` and their roles."""
    stars = read_parameters(wheel).dropna(subset="teff")
    stars = stars.merge(pd.read_csv(CATALOGUED, comment="#"), on="star", how="left")
    return assign_roles(stars.assign(host=stars["host"] == 1))


def assign_roles(stars: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `group`, `dwarf`, `example`, `reference_feh` and `sets_scale`.

    Of the dwarfs with a reference [Fe/H], two in three set the starter's scale, taken in order of
    temperature. The rest, and the examples, are left to measure it.
    """
    stars = stars.assign(
        group=range(len(stars)),
        dwarf=is_fgk_dwarf(stars),
        example=stars["star"].isin(EXAMPLES),
        reference_feh=stars[list(REFERENCES)].mean(axis=1),
    )
    eligible = stars[stars["dwarf"] & ~stars["example"] & stars["reference_feh"].notna()]
    by_teff = eligible.sort_values("teff", kind="stable").index
    return stars.assign(sets_scale=stars.index.isin(by_teff.difference(by_teff[1::3])))


def with_folds(stars: pd.DataFrame, folds: int, seed: int) -> pd.DataFrame:
    """Add the `fold` in which each star is held out. That of the examples is -1."""
    rest, fold = np.flatnonzero(~stars["example"]), np.full(len(stars), -1)
    for number, (_, held) in enumerate(star_folds(stars[["group"]].iloc[rest], folds, seed)):
        fold[rest[held]] = number
    return stars.assign(fold=fold)


def split_rows(rows: pd.DataFrame, stars: pd.DataFrame) -> Splits:
    """Split spectra by the fold of their star, `group`. Those of the examples are never fitted."""
    fold = stars["fold"].to_numpy()[rows["group"]]
    return Splits(
        "star",
        np.where(fold < 0, "test", "out_of_fold"),
        [
            (np.flatnonzero((fold != number) & (fold >= 0)), np.flatnonzero(fold == number))
            for number in range(fold.max() + 1)
        ],
        (rows["weight"] / rows["weight"].mean()).to_numpy(),
    )
