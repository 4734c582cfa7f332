"""The reader of FITS, against astropy."""

import gzip
import io

import numpy as np
import pytest
from astropy.io import fits

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra import content as content_module
from survey_scorer.spectra.content import Ranges, unpacked
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.reading import read_exposures
from tests import survey_files as files

VALUES = np.arange(24).reshape(4, 6)


def opened(content):
    with unpacked(content) as read:
        return FitsFile(read)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_rows_of_an_image_are_astropys(dtype):
    content = files.hdus_bytes(fits.PrimaryHDU(), fits.ImageHDU(VALUES.astype(dtype), name="A"))
    np.testing.assert_array_equal(opened(content)["A"].image(slice(1, 3)), VALUES[1:3])


def test_a_scaled_image_is_astropys():
    hdu = fits.PrimaryHDU(VALUES / 7)
    hdu.scale("int16", "minmax")
    content = files.hdus_bytes(hdu)
    np.testing.assert_allclose(opened(content)[0].image(), VALUES / 7, atol=1e-4)


def test_columns_of_every_type_are_astropys():
    columns = [
        fits.Column("bits", "11X", array=np.ones((4, 11), bool)),
        fits.Column("complex", "C", array=VALUES[:, 0]),
        fits.Column("text", "5A", array=["a", "", "b c", "defgh"]),
        fits.Column("truth", "L", array=[True, False, False, True]),
        fits.Column("id", "K", array=2**62 + VALUES[:, 0], null=-1),
        fits.Column("scaled", "E", array=VALUES[:, 0] / 2, bscale=0.5, bzero=3),
        fits.Column("arrays", "6D", array=VALUES),
        fits.Column("heap", "QJ()", array=list(VALUES)),
    ]
    content = files.hdus_bytes(fits.PrimaryHDU(), fits.BinTableHDU.from_columns(columns))
    ours, theirs = opened(content)[1], fits.getdata(io.BytesIO(content))
    for name in "text", "truth", "id", "scaled", "arrays", "heap":
        assert ours.column(name).tolist() == np.array([*theirs[name]]).tolist()


def test_cards_are_astropys_and_an_extension_inherits_the_primarys():
    cards = {"A": "it's / here ", "B": (-1.5e-7, "a 'comment'"), "HELIO": True, "C": None}
    cards |= {"HIERARCH ESO OBS NAME2": "no", "HIERARCH ESO OBS NAME": "yes"}
    own = fits.ImageHDU(header=fits.Header({"B": 2}))
    first, second = (hdu.header for hdu in opened(files.hdus_bytes(files.primary(cards), own)))
    assert (first.number("B"), first.comment("B").strip()) == (-1.5e-7, "a 'comment'")
    texts = [second.text(keyword) for keyword in ("A", "B", "HELIO", "C", "ESO OBS NAME")]
    assert texts == ["it's / here", "2", "True", None, "yes"]


def test_the_last_padding_may_be_missing_but_no_data():
    content = files.hdus_bytes(fits.PrimaryHDU(VALUES.astype("u1")))
    assert opened(content[: 2880 + 24])[0].image().sum() == VALUES.sum()
    with pytest.raises(UnusableSpectrumError, match="cut short"):
        opened(content[: 2880 + 23])


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 1)])
def test_a_file_in_ranges_reads_like_a_whole_one(monkeypatch, pack):
    plate = files.sdss_plate(["QSO"] * 8)
    expected = [exposure.flux for exposure in read_exposures(plate)]
    monkeypatch.setattr("survey_scorer.spectra.layouts.fibres.ROWS_AT_A_TIME", 2)
    monkeypatch.setattr(content_module, "_UNPACK_BYTES", 10_000)
    monkeypatch.setattr(content_module, "MAX_BYTES", 50_000)
    content, sizes = pack(plate), []

    def fetch(start, end):
        sizes.append(end - start)
        return content[start:end]

    found = [exposure.flux for exposure in read_exposures(Ranges(len(content), fetch))]
    np.testing.assert_array_equal(found, expected)
    assert max(sizes) < 50_000 < len(content)
