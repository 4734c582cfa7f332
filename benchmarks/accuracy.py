"""Compare the preprocessing with specutils and with published velocities, on real files.

SURVEY_SCORER_TEST_DATA=FOLDER python -m benchmarks.accuracy
"""

import csv
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from survey_scorer.model.bundle import load_bundle
from survey_scorer.model.scorer import Scorer, Verdict
from survey_scorer.spectra import kernels
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.grid import PAPER_GRID, SPEED_OF_LIGHT_KMS
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from tests.spectra.test_kernels import specutils_continuum, specutils_rebin


def against_specutils(exposure: Exposure) -> tuple[float, float, float]:
    """Give the largest differences from specutils, as shares of the median flux.

    They are in resampling without the spikes, in resampling with them, and in the continuum.
    """
    flux = exposure.flux.astype(np.float32)
    ours = kernels.rebin(exposure.wavelength_air, flux, PAPER_GRID.edges)
    theirs = specutils_rebin(exposure.wavelength_air, flux, PAPER_GRID)
    median, filled = np.nanmedian(ours), np.nan_to_num(ours)
    cubics = kernels.cubic_continuum(filled), specutils_continuum(PAPER_GRID.centres, filled)
    # Beyond 100 times the median, float32's own rounding is 1e-5 of it.
    resampling = np.abs(ours - theirs) / median
    ordinary = np.abs(ours) < 100 * median
    return resampling[ordinary].max(), np.nanmax(resampling), np.ptp(cubics, axis=0).max() / median


def score_changes(exposure: Exposure, scorer: Scorer) -> Sequence[float]:
    """Give the change in the score when the flux is scaled, and when the star is moving."""
    doppler = 1 + 80 / SPEED_OF_LIGHT_KMS
    scaled = replace(exposure, flux=exposure.flux * 1e6)
    shifted = replace(exposure, wavelength_air=exposure.wavelength_air * doppler)
    verdicts = scorer.judge([to_stored(each) for each in (exposure, scaled, shifted)])
    if not all(isinstance(verdict, Verdict) for verdict in verdicts):
        return 0, 0
    original, *changed = cast(list[Verdict], verdicts)
    return [abs(verdict.score - original.score) for verdict in changed]


if __name__ == "__main__":
    folder = Path(os.environ["SURVEY_SCORER_TEST_DATA"], "spectra")
    with (folder / "MANIFEST.csv").open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["shift_kms_vs_sun"]]
    exposures = {row["path"]: read_exposure(folder / row["path"]) for row in rows}

    whole = [e for p, e in exposures.items() if p.startswith(("harps_s1d/", "feros_adp/"))]
    ordinary, spikes, continuum = np.max([against_specutils(e) for e in whole], axis=0)
    print(f"{len(whole)} HARPS and FEROS files against specutils: resampling {ordinary:.1e}")
    print(f"  ({spikes:.1e} on spikes over 100 times the median), continuum {continuum:.1e}")

    fgk = [row for row in rows if row["star_class_model_labelled"][0] in "FGK"]
    errors = [
        cast(float, to_stored(exposures[row["path"]]).measured.rv_kms)
        - float(row["shift_kms_vs_sun"])
        for row in fgk
    ]
    print(f"{len(fgk)} FGK spectra: rv_kms within {np.abs(errors).max():.2f} km/s")

    for steps in "default", "paper":
        first, second = (
            normalise(
                to_stored(exposures[f"sun/sun_harps_{name}.fits"]), Preprocessing(steps=steps)
            )
            for name in ("ganymede", "rv")
        )
        difference = np.abs(first.flux - second.flux)[PAPER_GRID.between(4400, 6800)]
        print(f"Two solar spectra, {steps}: median difference {np.median(difference):.2%}")

    scorer = Scorer(load_bundle(), "cpu")
    scaled, shifted = np.max([score_changes(e, scorer) for e in exposures.values()], axis=0)
    print(f"Starter: flux x 1e6 moves a score by {scaled:.1e}, and 80 km/s by {shifted:.1e}")
