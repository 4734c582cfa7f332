"""What a model makes of one spectrum."""

from dataclasses import dataclass, field
from typing import Annotated

from survey_scorer.columns import Column

TEFF = Column(
    "Effective temperature, from the model",
    "phys.temperature.effective",
    "K",
    format=".0f",
    heading="Teff (K)",
)
LOGG = Column("log10 of surface gravity in cm/s2, from the model", "phys.gravity", "dex", ".2f")
FEH = Column("[Fe/H], from the model", "phys.abund.Fe", "dex", format="+z.2f", heading="[Fe/H]")
FEH_ERROR = Column(
    "1-sigma error of [Fe/H], if the model gives one", "stat.error;phys.abund.Fe", "dex", ".2f"
)


@dataclass(frozen=True)
class Verdict:
    """A model's score for one spectrum, with its votes, stellar parameters and flags.

    Each field is described by its `Column`, and becomes that column of `scores.parquet`.
    """

    coverage: Annotated[
        float, Column("Share of the model's range that the spectrum has", "arith.ratio")
    ]
    score: Annotated[float, Column("The model's probability of a giant planet", "stat.probability")]
    votes: Annotated[
        list[float | None],
        Column("Vote of each bin, blue to red; null where one abstains", "stat.probability"),
    ]
    teff: Annotated[float | None, TEFF] = None
    logg: Annotated[float | None, LOGG] = None
    feh: Annotated[float | None, FEH] = None
    feh_error: Annotated[float | None, FEH_ERROR] = None
    quality_flags: Annotated[list[str], Column("Reasons to doubt the score", "meta.code.qual")] = (
        field(default_factory=list)
    )
