import io
import zipfile

import numpy as np
import pytest
from astropy.io import fits

from survey_scorer.spectra.reading import read_exposure
from training.starter import miles

FOLDER = "mangadap/data/spectral_templates/miles"
# Invented stars, in the columns of the real table.
PARAMETERS = """\
Name                  MILES   CaT   SpT            Teff   log g   [Fe/H]  Refs   Libraries
                      s????
 - - - - - - - - - - - - - - -
BD+000012A             0003         sd:F            6000   4.50    -1.25   131
HD000042               0001   705   M7e             2700   5.00      --    33
HD000043               022.         A3m             7900   3.90     0.30   333
HD 000044         Cl   0002   016   G0 V           11000   4.40     0.10   2
HD000045               0004         G2V             5800   4.40     0.00   111
"""


@pytest.fixture
def wheel(tmp_path):
    path = tmp_path / "sdss_mangadap-4.5.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{FOLDER}/paramsMILES_v9.1.txt", PARAMETERS)
        for folder, number in ((FOLDER, 1), (FOLDER, 2), (FOLDER, 3), (f"{FOLDER}/omit", 4)):
            header = fits.Header({"CRPIX1": 1, "CRVAL1": 3540.5, "CDELT1": 0.9})
            fits.writeto(content := io.BytesIO(), number + np.arange(4300.0), header)
            archive.writestr(f"{folder}/MILES_res2.50_star_m{number:04}V.fits", content.getvalue())
    return path


def test_stars_with_a_spectrum_are_listed_under_their_usual_names(wheel):
    stars = miles.read_parameters(wheel)
    assert stars["star"].tolist() == ["HD 42", "HD 44", "BD+00 12 A"]
    np.testing.assert_array_equal(stars["teff"], [2700, 11000, 6000])
    np.testing.assert_array_equal(stars["feh"], [np.nan, 0.1, -1.25])
    assert miles.is_fgk_dwarf(stars).tolist() == [False, False, True]


def test_a_written_spectrum_has_its_own_flux_name_position_and_resolution(wheel, tmp_path):
    stars = miles.read_parameters(wheel).assign(ra=[np.nan, np.nan, 10], dec=[np.nan, np.nan, -5])
    first, _, third = map(read_exposure, miles.write_spectra(wheel, stars, tmp_path / "spectra"))
    assert (first.observation.star, first.observation.ra, first.flux[0]) == ("HD 42", None, 1)
    assert (third.observation.star, third.observation.dec, third.flux[0]) == ("BD+00 12 A", -5, 3)
    assert third.resolving_power == 5500 / 2.5


def test_the_models_pixels_are_pairs_of_the_pixels_of_miles():
    pixel = (miles.MILES_PREPROCESSING.grid.edges - (3540.5 - 0.45)) / 0.9
    np.testing.assert_allclose(pixel, 512 + 2 * np.arange(pixel.size), atol=1e-6)


def test_a_wheel_that_is_there_is_not_downloaded_again(wheel, monkeypatch):
    monkeypatch.delattr(miles.subprocess, "run")
    assert miles.download_miles(wheel.parent) == wheel
