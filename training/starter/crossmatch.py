"""Measure `catalogued.csv`: what other catalogues say of the MILES stars. Nothing trains on it.

python -m training.starter.crossmatch PLANETS.csv SWEETCAT.csv HARPS.csv
"""

from pathlib import Path

import pandas as pd
import typer

from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.names import star_keys
from survey_scorer.stars.planets import match_planets, read_planets
from survey_scorer.tables import positions, read_table
from training.starter.miles import download_miles, read_parameters
from training.starter.stars import CATALOGUED, WORK

CREDIT = """\
# The MILES stars that other catalogues list. Made by `python -m training.starter.crossmatch`.
# ra, dec: SWEET-Cat (Santos et al. 2013; Sousa et al. 2021), J2000 degrees.
# reference_feh: the mean of SWEET-Cat and the HARPS sample of Adibekyan et al. 2012.
# host: has a planet of 0.3-13 Jupiter masses in the NASA Exoplanet Archive.
"""


def crossmatch(planets: Path, sweetcat: Path, harps: Path, work: Path = WORK) -> None:
    """Join MILES to an export of the NASA Exoplanet Archive, SWEET-Cat and the HARPS table."""
    stars = read_parameters(download_miles(work))[["star"]]

    def look_up(catalogue: pd.DataFrame) -> pd.DataFrame:
        found = match_stars(stars[["star"]], catalogue)
        sure = found["match"].mask(found["doubtful"], -1)
        return catalogue.reset_index(drop=True).reindex(sure).set_axis(stars.index)

    # MILES gives HD numbers and no positions, the planet table the reverse; SWEET-Cat has both.
    sweet = read_table(sweetcat, ["name"], text=("name", "hd"))
    sweet["ra"], sweet["dec"] = positions(sweet)
    sweet["names"] = [
        star_keys(name) + (star_keys(f"HD {number}") if pd.notna(number) else ())
        for name, number in zip(sweet["name"], sweet["hd"], strict=True)
    ]
    sweet = look_up(sweet)
    stars[["ra", "dec"]] = sweet[["ra", "dec"]].round(5)
    estimates = pd.concat([sweet["fe_h"], look_up(read_table(harps, ["star"]))["feh"]], axis=1)
    stars["reference_feh"] = estimates.mean(axis=1).round(3)
    giant = match_planets(stars, read_planets(planets))["known_giant"]
    stars["host"] = giant.fillna(False).astype(int)
    listed = stars[stars["ra"].notna() | stars["reference_feh"].notna() | (stars["host"] == 1)]
    CATALOGUED.write_text(CREDIT + listed.to_csv(index=False), encoding="utf-8")


if __name__ == "__main__":
    typer.run(crossmatch)
