"""Write `catalogued.csv`, which holds what other catalogues say of the MILES stars.

python -m training.starter.crossmatch PLANETS.csv SWEETCAT.csv HARPS.csv BREWER.csv SEARCHED.csv
"""

from pathlib import Path

import pandas as pd
import typer

from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.names import star_keys
from survey_scorer.stars.planets import match_planets, read_planets
from survey_scorer.tables import positions, read_table
from training.starter.miles import download_miles, read_parameters
from training.starter.stars import CATALOGUED, REFERENCES, WORK

CREDIT = """\
# The MILES stars that other catalogues list. Made by `python -m training.starter.crossmatch`.
# ra, dec: J2000 degrees, from SWEET-Cat (Santos et al. 2013; Sousa et al. 2021), else from the
#   searched stars (Adibekyan et al. 2012; Rosenthal et al. 2021), else from crossmatch.POSITIONS.
# brewer_feh, adibekyan_feh: [Fe/H] in Brewer et al. 2016 and in Adibekyan et al. 2012.
# host: has a planet of 0.3-13 Jupiter masses in the NASA Exoplanet Archive.
"""

#: The examples that no table here places under their HD numbers. The first four are from the
#: Hypatia Catalog (Hinkel et al. 2014), and the last is from the star catalogue of KStars 3.6.2.
POSITIONS = {
    "HD 6582": (17.06793, 54.92016),  # HIP 5336
    "HD 20630": (49.84040, 3.37020),  # HIP 15457
    "HD 102870": (177.67383, 1.76472),  # HIP 57757
    "HD 114710": (197.96831, 27.87818),  # HIP 64394
    "HD 97633": (168.56003, 15.42957),
}


def read_sweetcat(path: Path) -> pd.DataFrame:
    """Read SWEET-Cat, with `names`, `ra` and `dec` as `match_stars` takes them."""
    sweet = read_table(path, ["name"], text=("name", "hd"))
    sweet["ra"], sweet["dec"] = positions(sweet)
    sweet["names"] = [
        star_keys(name) + (star_keys(f"HD {number}") if pd.notna(number) else ())
        for name, number in zip(sweet["name"], sweet["hd"], strict=True)
    ]
    return sweet


def look_up(stars: pd.DataFrame, catalogue: pd.DataFrame) -> pd.DataFrame:
    """Find each `star` in a catalogue by name alone. Its row is empty if the match is in doubt."""
    found = match_stars(stars[["star"]], catalogue)
    sure = found["match"].mask(found["doubtful"], -1)
    return catalogue.reset_index(drop=True).reindex(sure).set_axis(stars.index)


def crossmatch(
    planets: Path, sweetcat: Path, harps: Path, brewer: Path, searched: Path, work: Path = WORK
) -> None:
    """Join MILES to an export of the NASA Exoplanet Archive and to four tables of stars."""
    stars = read_parameters(download_miles(work))[["star"]]
    # MILES gives HD numbers and no positions, the planet table the reverse; SWEET-Cat has both.
    # It lists only hosts, so a host's companion has no position yet and cannot be taken for it.
    stars[["ra", "dec"]] = look_up(stars, read_sweetcat(sweetcat))[["ra", "dec"]]
    known = match_planets(stars, read_planets(planets))
    giant = known["known_giant"] | known["disputed_giant"]
    others = pd.DataFrame(POSITIONS, index=["ra", "dec"]).T.reset_index(names="star")
    for table in read_table(searched, ["star"]).dropna(subset="ra"), others:
        stars = stars.fillna(look_up(stars, table)[["ra", "dec"]])
    stars = stars.round(5)
    spocs = read_table(brewer, ["name"]).rename(columns={"name": "star"})
    stars["brewer_feh"] = look_up(stars, spocs)["feh"].round(3)
    stars["adibekyan_feh"] = look_up(stars, read_table(harps, ["star"]))["feh"]
    stars["host"] = giant.fillna(False).astype(int)
    listed = stars[stars[["ra", *REFERENCES]].notna().any(axis=1) | (stars["host"] == 1)]
    CATALOGUED.write_text(CREDIT + listed.to_csv(index=False), encoding="utf-8")


if __name__ == "__main__":
    typer.run(crossmatch)
