"""`make_labels`: from spectra and a table of known planets to a label table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.labels.hosts import label_stars
from survey_scorer.labels.label_table import Labelling
from survey_scorer.labels.reading import FEH_FROM
from survey_scorer.labels.sample import abridge
from survey_scorer.labels.sources import describe_sources
from survey_scorer.stars.planet_tables import GIANT_MASS
from survey_scorer.stars.planets import read_planets

if TYPE_CHECKING:
    from distributed import Client

#: The most spectra of one star that the paper keeps (its section 3.4.1).
MOST_PER_STAR = 25


def make_labels(
    sources: str | Path | Sequence[str | Path],
    planets: str | Path | Sequence[str | Path],
    *,
    spectra: str | Path | None = None,
    giant_mass: tuple[float, float] = GIANT_MASS,
    select: bool | None = None,
    most_per_star: int = MOST_PER_STAR,
    workers: int | None = None,
    client: "Client | None" = None,
    progress: Callable[[int, int], None] | None = None,
) -> Labelling:
    """Label each spectrum by whether its star has a known giant planet.

    Files are read as a run reads them, but nothing is downloaded from ESO. The star of a spectrum
    that is only there is known by its name alone.

    Parameters
    ----------
    sources
        One or several of: anything that `run` takes, the output folder of a run, or a label table
        such as the paper's.
    planets
        One or several exports of the NASA Exoplanet Archive or of exoplanet.eu.
    spectra
        The folder that holds the files of a table that lists ESO archive ids.
    giant_mass
        The lightest and the heaviest giant, in Jupiter masses.
    select
        Whether to keep only the better half of each star's spectra by S/N, as the paper does. By
        default this is done unless the sources have labels already.
    most_per_star
        The most spectra of one star that the selection keeps.
    workers
        How many processes on this machine read the files.
    client
        A Dask client of your own, to read them instead.
    progress
        Called with the number of files read so far, and the number to read.

    Returns
    -------
    Labelling
        The labelled spectra, those that were dropped, and the labels that changed. Its `write`
        saves the table that `train` and `evaluate` take.

    Raises
    ------
    UsageError
        If a source or a table is wrong, or if no spectrum can be labelled.
    """
    hosts = read_planets(planets, giant_mass=giant_mass)
    sources = [sources] if isinstance(sources, str | Path) else sources
    labels, inputs = describe_sources(
        sources, spectra, workers=workers, client=client, progress=progress
    )
    labelling = label_stars(labels, inputs, hosts)
    sample, notes = labelling.sample, labelling.notes

    if select is None:
        select = bool(labels["host"].isna().all())
    if select:
        sample = sample.without(_unselected(sample.rows, most_per_star))
    if sample.rows.empty:
        raise UsageError(" ".join(["no spectrum can be labelled.", *sample.remarks()]))

    if sample.rows["host"].nunique() == 1:
        notes.append("These labels are of one class only, so nothing can be trained on them.")
    models = sample.rows[FEH_FROM].dropna().unique().tolist()
    if models:
        notes.append(
            f"`feh` is the estimate of {abridge(models)}. To compare that model with [Fe/H] "
            "alone, replace the column with published values."
        )
    return Labelling(sample, labelling.changed, notes)


def _unselected(rows: pd.DataFrame, most: int) -> pd.Series:
    """Give the reason why the paper's selection leaves out each spectrum, or NA if it keeps it.

    A spectrum of unknown S/N comes last among its star's, but is in neither half.
    """
    snr_by_star = rows["snr"].groupby(rows["group"])
    place = snr_by_star.rank(method="first", ascending=False, na_option="bottom")
    upper_half = np.ceil(snr_by_star.transform("count") / 2)
    reasons = pd.Series(pd.NA, rows.index, dtype="string")
    reasons[place > most] = f"beyond its star's best {most}"
    reasons[rows["snr"].notna() & (place > upper_half)] = "in its star's lower half by S/N"
    return reasons
