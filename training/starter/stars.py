"""The part that each MILES star plays in the starter."""

from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.labels.splits import Splits, star_folds
from training.starter.miles import is_fgk_dwarf, read_parameters

CATALOGUED = Path(__file__).with_name("catalogued.csv")
WORK = Path("build/starter")

#: Kept out of training, for `examples/`. The last three are there to be flagged.
EXAMPLES = tuple(
    f"HD {number}"
    for numbers in (
        (217014, 75732, 120136, 9826, 95128, 145675, 186427, 117176, 22049),
        (10700, 115617, 69830, 186408, 185144, 4628, 20630, 114710, 102870, 182572, 6582, 103095),
        (85503, 95735, 97633),
    )
    for number in numbers
)

#: Beyond this range of temperature a voter need only see that a star is too cool or too hot.
TEFF_RANGE = (3500.0, 8000.0)
#: Outside this one, published metallicities say little about the lines.
FEH_TEFF_RANGE = (3900.0, 7500.0)


def read_stars(wheel: Path) -> pd.DataFrame:
    """The stars with a published temperature, and the columns of `catalogued.csv`."""
    stars = read_parameters(wheel).dropna(subset="teff")
    stars = stars.merge(pd.read_csv(CATALOGUED, comment="#"), on="star", how="left")
    return stars.assign(host=stars["host"] == 1, group=range(len(stars)))


def training_rows(stars: pd.DataFrame) -> pd.DataFrame:
    """All that the networks are told. It holds no planet and no other catalogue's [Fe/H]."""
    return stars[["group", "logg", "flux_digest"]].assign(
        teff=stars["teff"].clip(*TEFF_RANGE),
        feh=stars["feh"].where(stars["teff"].between(*FEH_TEFF_RANGE)),
    )


def split_stars(stars: pd.DataFrame, folds: int, seed: int) -> Splits:
    """Every star but the examples teaches the voters, and the FGK dwarfs count for most.

    The meta-learner sees the dwarfs and their near neighbours.
    """
    example = stars["star"].isin(EXAMPLES).to_numpy()
    near = stars["teff"].between(4000, 7300) & (stars["logg"] >= 2.8) & (stars["feh"] > -2)
    weight = np.select([is_fgk_dwarf(stars), stars["teff"].between(*FEH_TEFF_RANGE)], [1, 0.4], 0.1)
    rest = np.flatnonzero(~example)
    return Splits(
        "star",
        np.select([example, near], ["test", "out_of_fold"], "voters"),
        [(rest[a], rest[b]) for a, b in star_folds(stars[["group"]].iloc[rest], folds, seed)],
        weight / weight.mean(),
    )
