"""A simulated survey on disk: spectra, and the table of what is true of them."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.simulation.layouts import LayoutName, write_fits
from survey_scorer.simulation.photosphere import planted_lines
from survey_scorer.simulation.population import Population, Star, draw_stars
from survey_scorer.simulation.spectrographs import observe

_OUTPUTS = ("spectra", "unlabelled", "labels.csv", "planted_lines.csv")
#: The attributes of a star, and of each of its orbits, that go into `labels.csv`.
_STAR_COLUMNS = ("instrument", "teff", "logg", "feh", "host_probability", "rv_kms", "vsini_kms")
_ORBIT_COLUMNS = (
    "period_days",
    "msini_mjup",
    "k_ms",
    "eccentricity",
    "omega_deg",
    "periastron_mjd",
)
_SMALLEST_FILE_BYTES = 3_000_000  # the mean size is larger, whatever the mix of instruments


def simulate(
    folder: str | Path, population: Population, *, advance: Callable[[], object] = lambda: None
) -> pd.DataFrame:
    """Write a simulated survey: its spectra as FITS files, and a table of the truth.

    Parameters
    ----------
    folder
        Where to write `spectra/` and `labels.csv`. If the population asks for them, `unlabelled/`
        and `planted_lines.csv` are written there too.
    population
        Which stars to draw, and how often to observe them.
    advance
        A function that is called after each file, to show progress.

    Returns
    -------
    pandas.DataFrame
        The table in `labels.csv`, with a row for each labelled spectrum.

    Raises
    ------
    UsageError
        If the folder already holds a survey, or its disk has no room.
    SurveyScorerError
        If a file cannot be written.
    """
    folder = Path(folder)
    present = [name for name in _OUTPUTS if (folder / name).exists()]
    if present:
        raise UsageError(f"{folder / present[0]} exists already; remove it or name a new folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        files = population.stars * population.per_star + population.unlabelled
        needed = files * _SMALLEST_FILE_BYTES
        if needed > shutil.disk_usage(folder).free:
            raise UsageError(f"{folder} has no room for {needed / 1e9:,.1f} GB of spectra")
        labels = pd.DataFrame(_write_spectra(folder, population, advance, labelled=True))
        _write_spectra(folder, population, advance, labelled=False)
        if population.planted_bins:
            planted_lines(population.planted_bins).to_csv(folder / "planted_lines.csv", index=False)
        labels.to_csv(folder / "labels.csv", index=False, float_format="%.11g")
    except OSError as error:
        raise SurveyScorerError(f"cannot write to {folder}: {error.strerror or error}") from None
    return labels


def best_auc(labels: pd.DataFrame) -> float:
    """Measure the ROC AUC of the true host probability, which no model can expect to beat.

    Parameters
    ----------
    labels
        Any rows of the table that `simulate` gives. Each star counts once.

    Returns
    -------
    float
        The chance that a host has a higher `host_probability` than another star.

    Raises
    ------
    UsageError
        If the rows are all of hosts, or all of other stars.
    """
    stars = labels.drop_duplicates("star")
    host = stars["host"].astype(bool)
    if host.nunique() < 2:
        raise UsageError("an AUC needs both hosts and other stars")
    ranks = stars["host_probability"].rank()
    return float(0.5 + (ranks[host].mean() - ranks[~host].mean()) / len(stars))


def _write_spectra(
    folder: Path, population: Population, advance: Callable[[], object], *, labelled: bool
) -> list[dict[str, object]]:
    """Write the files of the labelled stars, or of the others, and give a row for each file."""
    rows = []
    subfolder = "spectra" if labelled else "unlabelled"
    for index, star in enumerate(draw_stars(population, labelled=labelled)):
        (folder / subfolder).mkdir(exist_ok=True)
        for visit in range(population.per_star if labelled else 1):
            rng = np.random.default_rng([population.seed, labelled, index, visit + 1])
            snr = float(np.exp(rng.uniform(*np.log(population.snr))))
            mjd = rng.uniform(53_000, 60_000)
            exposure = observe(star, snr=snr, seed=rng, mjd=mjd)
            layout: LayoutName = "phase3"
            if star.instrument == "HARPS" and rng.random() < 0.5:
                layout = "s1d"
            path = f"{subfolder}/{star.name.replace(' ', '_')}_{visit}_{layout}.fits"
            write_fits(exposure, folder / path, layout)
            advance()
            label = {"path": path, "star": star.name, "host": int(star.host)}
            rows.append(label | _truth(star, snr, mjd))
    return rows


def _truth(star: Star, snr: float, mjd: float) -> dict[str, object]:
    """What is true of one exposure. The columns of an orbit that the star lacks are NaN."""
    truth = {name: getattr(star, name) for name in _STAR_COLUMNS}
    truth.update(rv_kms=star.velocity_kms(mjd), snr=snr, mjd=mjd)
    truth.update(mean_rv_kms=star.rv_kms, jitter_ms=star.jitter_ms)
    for body, orbit in (("planet", star.planet), ("companion", star.companion)):
        truth |= {f"{body}_{name}": getattr(orbit, name, np.nan) for name in _ORBIT_COLUMNS}
    return truth
