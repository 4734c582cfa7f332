import gzip

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from specutils.utils.wcs_utils import air_to_vac

from survey_scorer.archives.listing import list_sources
from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.content import MAX_FILE_BYTES
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from tests.files import image_bytes, phase3_bytes, table_bytes
from tests.survey_files import hdus_bytes

WAVE = 4000 + 0.5 * np.arange(2000)
FLUX = np.random.default_rng(0).normal(100, 1, WAVE.size).astype(np.float32)
LINEAR = {"CRVAL1": 4000.0, "CDELT1": 0.5, "CRPIX1": 1.0}


def vacuum(wavelength):
    import astropy.units as u

    return air_to_vac(wavelength * u.AA, method="Morton2000").value


def cause_of(content):
    with pytest.raises(UnusableSpectrumError) as caught:
        read_exposure(content)
    return caught.value.cause


def extension(name, data, cards=LINEAR):
    return fits.ImageHDU(data, fits.Header(cards), name=name)


def with_bad_descriptor():
    columns = [fits.Column("WAVE", "PD()", array=[WAVE]), fits.Column("FLUX", "PE()", array=[FLUX])]
    content = hdus_bytes(fits.PrimaryHDU(), fits.BinTableHDU.from_columns(columns))
    return content[: 5760 + 4] + (2**30).to_bytes(4, "big") + content[5760 + 8 :]


def multispec(aperture):
    text = f'wtype=multispec spec1 = "{aperture}"'
    cards = {f"WAT2_{i // 68 + 1:03}": text[i : i + 68] for i in range(0, len(text), 68)}
    return cards | {"CTYPE1": "MULTISPE", "CDELT1": 1.0}


def with_card(content, keyword, card):
    start = content.index(keyword.ljust(8).encode() + b"=")
    return content[:start] + card.ljust(80).encode("latin-1") + content[start + 80 :]


@pytest.mark.parametrize(
    "cards",
    [
        LINEAR,
        {"CRVAL1": 4000.0, "CDELT1": 0.5},
        LINEAR | {"CRPIX1": "1."},
        LINEAR | {"CRPIX1": 11, "CRVAL1": 4005.0},
        LINEAR | {"CDELT1": 1.0, "CD1_1": 0.5},
        LINEAR | {"CDELT1": 1.0, "PC1_1": 0.5},
        {"CRVAL1": 4000.0, "PC1_1": 0.5},
        multispec("1 1 0 4000. 0.5 2000 0. 1. 9."),
        multispec("1 1 0 4400. 0.55 2000 0.1 1. 9."),
        multispec("1 1 0 3950. 0.5 2000 0. 1. 9.") | {"LTV1": -100},
        multispec("1 1 2 4000. 0.5 2000 0. 1.000000 9. 1. 0. 1 2 1. 2000. 4499.75 499.75"),
        LINEAR | {"CUNIT1": "NM", "CTYPE1": "AWAV"},
        LINEAR | {"CUNIT1": "pixel"},
        {"CRVAL1": 400.0, "CDELT1": 0.05, "CUNIT1": "nm"},
        {"CRVAL1": 400.0, "CDELT1": 0.05, "CUNIT1": "Angstrom"},
        {"CRVAL1": 4e-7, "CDELT1": 5e-11, "CTYPE1": "AWAV"},
    ],
)
def test_every_spelling_of_a_linear_axis_gives_the_same_wavelengths(cards):
    exposure = read_exposure(image_bytes(FLUX, cards))
    np.testing.assert_allclose(exposure.wavelength_air, WAVE, rtol=1e-12)
    np.testing.assert_array_equal(exposure.flux, FLUX)


@pytest.mark.parametrize(
    "cards",
    [
        {"CRVAL1": np.log10(4000), "CDELT1": 1e-4 / np.log(10), "DC-FLAG": 1},
        {"CRVAL1": np.log10(4000), "CD1_1": 1e-4 / np.log(10)},
        {"CRVAL1": np.log(4000), "CDELT1": 1e-4, "CTYPE1": "log(wavelength)"},
        {"CRVAL1": 4000.0, "CDELT1": 0.4, "CTYPE1": "AWAV-LOG"},
        multispec(f"1 1 1 {np.log10(4000)} {1e-4 / np.log(10)} 2000 0. 1. 9."),
    ],
)
def test_every_convention_for_a_logarithmic_axis_gives_the_same_wavelengths(cards):
    wavelength = read_exposure(image_bytes(FLUX, cards)).wavelength_air
    np.testing.assert_allclose(wavelength, 4000 * np.exp(1e-4 * np.arange(FLUX.size)), rtol=1e-10)


@pytest.mark.parametrize("cards", [{"CTYPE1": "WAVE"}, {"VACUUM": True}, {"AIRORVAC": "vac"}])
def test_an_image_in_vacuum_is_brought_to_air(cards):
    air = read_exposure(image_bytes(FLUX, LINEAR | cards)).wavelength_air
    np.testing.assert_allclose(vacuum(air), WAVE, atol=1e-4)


@pytest.mark.parametrize("one_row", [True, False])
@pytest.mark.parametrize(
    ("names", "axis", "cards"),
    [
        (("WAVE", "FLUX"), WAVE, {"TUNIT1": "angstrom", "TUCD1": "em.wl;obs.atmos"}),
        (("Wave", "flux"), WAVE / 10, {"TUNIT1": "nm"}),
        (("lambda", "FLUX_REDUCED"), WAVE / 1e4, {"TUNIT1": "um"}),
        (("WAVE", "FLUX"), vacuum(WAVE), {"TUCD1": "em.wl;meta.main"}),
        (("WAVE_AIR", "FLUX"), WAVE, {"TUCD1": "em.wl"}),
    ],
)
def test_every_layout_of_a_table_gives_the_same_spectrum(names, axis, cards, one_row):
    exposure = read_exposure(
        table_bytes(dict(zip(names, (axis, FLUX), strict=True)), cards, one_row)
    )
    np.testing.assert_allclose(exposure.wavelength_air, WAVE, atol=1e-4)
    np.testing.assert_array_equal(exposure.flux, FLUX)


def test_arrays_of_variable_length_read_like_fixed_ones(tmp_path):
    columns = [fits.Column("WAVE", "PD()", array=[WAVE]), fits.Column("FLUX", "PE()", array=[FLUX])]
    fits.BinTableHDU.from_columns(columns).writeto(tmp_path / "a.fits")
    np.testing.assert_array_equal(read_exposure(tmp_path / "a.fits").flux, FLUX)


def test_a_spectrum_from_red_to_blue_is_turned_round():
    exposure = read_exposure(table_bytes({"WAVE": WAVE[::-1], "FLUX": FLUX[::-1]}))
    np.testing.assert_array_equal(exposure.wavelength_air, WAVE)
    np.testing.assert_array_equal(exposure.flux, FLUX)


BAD = np.arange(WAVE.size) == 7
COUNTS = FLUX.astype(np.int16)


def gaps_in(content):
    return np.flatnonzero(np.isnan(read_exposure(content).flux)).tolist()


@pytest.mark.parametrize(
    ("name", "values", "gaps"),
    [
        ("QUAL", 4 * BAD.astype(np.int32), [7]),
        ("DQ", BAD.astype(np.int16), [7]),
        ("IVAR", np.where(BAD, 0.0, 2.0), [7]),
        ("ERR", np.where(BAD, np.inf, 1.0), [7]),
        ("SIGMA", np.where(BAD, -1.0, 1.0), [7]),
        ("MASK", BAD.astype(np.int16), [7]),
        ("MASK", (~BAD).astype(np.int16), [7]),
        ("PIXMASK", 8 * BAD.astype(np.int16), [7]),
        ("FLAGS", BAD.astype(np.int16), [7]),
        ("WHT", np.where(BAD, 1e-20, 2.0), [7]),
        ("ERRSPEC", np.where(BAD, 1e10, 1.0), [7]),
        ("FLUX_VAR", np.where(BAD, np.nan, 1.0), [7]),
        ("ERR", np.full(WAVE.size, np.nan), []),
        ("IVAR", np.zeros(WAVE.size), []),
        ("QUAL", np.ones(WAVE.size, np.int16), []),
    ],
)
def test_a_column_or_an_extension_marks_bad_pixels(name, values, gaps):
    assert gaps_in(table_bytes({"WAVE": WAVE, "FLUX": FLUX, name: values})) == gaps
    images = fits.PrimaryHDU(), extension(name, values), extension("", FLUX)
    assert gaps_in(hdus_bytes(*images)) == gaps


@pytest.mark.parametrize(
    "content",
    [
        image_bytes(np.where(BAD, np.int16(-1), COUNTS), LINEAR | {"BLANK": -1}),
        image_bytes(np.where(BAD, np.float32(-9999), FLUX), LINEAR),
        image_bytes(np.where(BAD, np.float32(-1e30), FLUX), LINEAR),
        image_bytes(
            np.stack([1.0 * ~BAD, FLUX])[:, None],
            LINEAR | {"BANDID1": "sigma - fit", "BANDID2": "spectrum - fit"},
        ),
        table_bytes({"WAVE": WAVE, "FLUX": np.where(BAD, np.int16(0), COUNTS)}, {"TNULL2": 0}),
        table_bytes({"WAVE": WAVE, "FLUX": FLUX, "MASK": BAD}, one_row=False),
    ],
    ids=["BLANK", "placeholder", "far value", "band", "TNULL", "logical"],
)
def test_a_null_value_is_a_gap(content):
    assert gaps_in(content) == [7]


def test_a_mask_that_could_mean_either_is_refused():
    mask = (np.arange(WAVE.size) > WAVE.size / 3).astype(np.int16)
    assert cause_of(table_bytes({"WAVE": WAVE, "FLUX": FLUX, "MASK": mask})) == "unclear mask"


@pytest.mark.parametrize(
    "cards",
    [
        {"OBJECT": "ERRORBAR_SCI_POINT_REDL"},
        {"OBJECT": "HD 1", "HIERARCH ESO PRO CATG": "SKY_SLIT_MERGE1D_UVB"},
    ],
)
def test_a_pipelines_file_of_errors_or_sky_is_no_spectrum(cards):
    assert cause_of(image_bytes(FLUX, LINEAR | cards)) == "no spectrum"


@pytest.mark.parametrize(
    "content",
    [
        image_bytes(FLUX, LINEAR | {"VACUUM": "yes"}),
        image_bytes(FLUX, LINEAR | {"CUNIT1": "Angstrom (Vacuum)"}),
        table_bytes({"WAVE_VAC": WAVE, "FLUX": FLUX}),
        table_bytes({"loglam": np.log10(WAVE), "flux": FLUX}),
    ],
    ids=["card", "unit", "column", "loglam"],
)
def test_other_ways_to_say_vacuum_are_understood(content):
    np.testing.assert_allclose(vacuum(read_exposure(content).wavelength_air), WAVE, atol=0.01)


def test_the_extension_named_flux_is_the_spectrum_wherever_it_lies():
    images = extension("RMS", np.sqrt(FLUX), {}), extension("FLUX", FLUX, {})
    exposure = read_exposure(hdus_bytes(fits.PrimaryHDU(), *images, extension("WAVE", WAVE, {})))
    np.testing.assert_array_equal(exposure.flux, FLUX)
    np.testing.assert_array_equal(exposure.wavelength_air, WAVE)


def test_a_tile_compressed_image_is_listed_and_read_with_its_blanks(tmp_path):
    counts = np.where(BAD, np.int16(-32768), COUNTS)
    packed = fits.CompImageHDU(counts, fits.Header(LINEAR))
    packed.header["BLANK"] = -32768
    (tmp_path / "a.fits.fz").write_bytes(hdus_bytes(fits.PrimaryHDU(), packed))
    (listed,) = list_sources([str(tmp_path)]).files
    np.testing.assert_array_equal(read_exposure(listed.source).flux, np.where(BAD, np.nan, COUNTS))


@pytest.mark.parametrize(
    ("cards", "named"),
    [
        (LINEAR | {"CTYPE1": "WAVE-GRI"}, "WAVE-GRI"),
        (LINEAR | {"CTYPE1": "WAVE-F2W"}, "WAVE-F2W"),
        (LINEAR | {"CTYPE1": "WAVE-PLY"}, "WAVE-PLY"),
        (LINEAR | {"CRVAL1": 1, "CDELT1": 1}, "no linear"),
        (LINEAR | {"CTYPE1": "WAVN"}, "WAVN"),
        (LINEAR | {"DC-FLAG": 2}, "DC-FLAG"),
        (multispec("1 1 2 4000. 0.5 2000 0. 1. 9. 1. 0. 3 1 1. 2000. 1 2 3 4"), "spline"),
    ],
)
def test_an_axis_that_is_not_understood_is_refused_by_name(cards, named):
    with pytest.raises(UnusableSpectrumError, match=f"no wavelengths: .*{named}"):
        read_exposure(image_bytes(FLUX, cards))


def test_a_gzipped_file_reads_like_the_plain_one(tmp_path):
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress(image_bytes(FLUX, LINEAR)))
    np.testing.assert_array_equal(read_exposure(tmp_path / "a.fits.gz").flux, FLUX)


def test_the_header_gives_the_observation():
    cards = {"OBJECT": "OBJECT,SKY", "HIERARCH ESO OBS TARG NAME": "HD 886", "INSTRUME": "Harps"}
    cards |= {"RA": "00:13:14", "DEC": "-15:30:00", "DATE-OBS": "2000-01-01T12:00:00"}
    exposure = read_exposure(image_bytes(FLUX, LINEAR | cards))
    seen = exposure.observation
    assert (seen.star, seen.instrument, seen.barycentric) == ("HD 886", "HARPS", True)
    assert (seen.ra, seen.dec, seen.mjd) == pytest.approx((3.308333, -15.5, 51544.5))
    assert exposure.resolving_power == 115_000


@pytest.mark.parametrize(
    "cards",
    [
        {"RA": (np.pi, "Right Ascension (radians as float)"), "MJD-OBS": 51544.5},
        {"RA": (12.0, "[h] Right ascension"), "MJD-OBS": 2451545.0},
        {"ALPHA": "12:00:00", "DATE-OBS": "2000-01-01", "UT": "12:00:00"},
    ],
)
def test_other_conventions_give_the_same_position_and_date(cards):
    seen = read_exposure(image_bytes(FLUX, LINEAR | cards)).observation
    assert (seen.ra, seen.mjd) == pytest.approx((180, 51544.5), rel=1e-9)


def test_an_ascii_table_and_irafs_first_band_are_read(tmp_path):
    columns = [fits.Column("WAVE", "D20.10", array=WAVE), fits.Column("FLUX", "D20.12", array=FLUX)]
    fits.TableHDU.from_columns(columns).writeto(tmp_path / "a.fits")
    bands = image_bytes(np.stack([FLUX, 0 * FLUX])[:, None], LINEAR | {"BANDID1": "spectrum"})
    for file in tmp_path / "a.fits", bands:
        np.testing.assert_allclose(read_exposure(file).flux, FLUX)


@pytest.mark.parametrize("card", ["RA      = nan / RMS", "RA      = 'open", "RA      = \xb0", "RA"])
def test_a_card_that_cannot_be_parsed_counts_as_absent(card):
    content = with_card(image_bytes(FLUX, LINEAR | {"RA": 1.0, "DEC": 2.0}), "RA", card)
    seen = read_exposure(content).observation
    assert (seen.ra, seen.dec) == (None, 2.0)


IMAGE, TABLE = image_bytes(FLUX, LINEAR), table_bytes({"WAVE": WAVE, "FLUX": FLUX})
UNREADABLE = {
    "nothing": (b"", "empty"),
    "a login page": (b"\n<!DOCTYPE html><html>Log in</html>", "not FITS"),
    "text": (b"4000 1\n" * 1000, "not FITS"),
    "compress": (b"\x1f\x9d\x90" + IMAGE, "not FITS"),
    "part of a header": (IMAGE[:1000], "cut short"),
    "part of an image": (IMAGE[:6000], "cut short"),
    "part of a table": (TABLE[:9000], "cut short"),
    "only the primary header": (TABLE[:2880], "cut short"),
    "part of a gzip": (gzip.compress(IMAGE)[:3000], "cut short"),
    "a garbled gzip": (gzip.compress(IMAGE)[:-8] + bytes(8), "damaged"),
    "orders as an image": (image_bytes(FLUX.reshape(4, -1), LINEAR), "unmerged orders"),
    "orders end to end": (
        table_bytes({"WAVE": np.r_[WAVE[:1000], WAVE[900:1900]], "FLUX": FLUX}),
        "unmerged orders",
    ),
    "no axis": (image_bytes(FLUX, {}), "no wavelengths"),
    "another table": (table_bytes({"TIME": WAVE, "FLUX": FLUX}), "no spectrum"),
    "ten billion pixels": (with_card(IMAGE, "NAXIS1", f"NAXIS1  = {10**10:20}"), "too large"),
    "only errors": (hdus_bytes(fits.PrimaryHDU(), extension("ERR", FLUX)), "no spectrum"),
    "an array beyond the heap": (with_bad_descriptor(), "damaged"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_without_a_spectrum_is_refused_with_its_cause(name):
    content, cause = UNREADABLE[name]
    assert cause_of(content) == cause


def test_a_file_past_the_size_limit_is_refused_packed_or_not(tmp_path):
    announced = gzip.compress(UNREADABLE["ten billion pixels"][0])
    assert cause_of(announced + gzip.compress(bytes(2**20), 1) * 10_000) == "too large"
    with (tmp_path / "sparse.fits").open("wb") as stream:
        stream.write(IMAGE)
        stream.truncate(MAX_FILE_BYTES + 1)
    assert cause_of(tmp_path / "sparse.fits") == "too large"


@given(st.data(), st.sampled_from([IMAGE, TABLE]))
def test_a_garbled_header_is_read_or_refused_but_never_crashes(data, content):
    starts = [i for i in range(0, 5760, 80) if content[i + 8 : i + 10] == b"= "]
    start = data.draw(st.sampled_from(starts))
    value = data.draw(st.sampled_from(["0", "-1", "3", "1e300", "T", "'9Q'", "''", str(2**62)]))
    garbled = content[: start + 10] + value.rjust(20).ljust(70).encode() + content[start + 80 :]
    try:
        stored = to_stored(read_exposure(garbled))
    except UnusableSpectrumError:
        return
    assert np.nanmedian(stored.flux) == pytest.approx(1, abs=0.1)


def test_a_harps_phase3_file_reads_like_its_s1d(test_data):
    s1d = test_data / "spectra/harps_s1d/HARPS.2012-03-24T08:37:45.581_s1d_A.fits"
    image, table = read_exposure(s1d), read_exposure(phase3_bytes(test_data, s1d))
    np.testing.assert_array_equal(image.flux, fits.getdata(s1d))
    np.testing.assert_array_equal(table.flux, image.flux)
    np.testing.assert_allclose(table.wavelength_air, image.wavelength_air, rtol=1e-14)
    assert (table.observation.star, table.resolving_power) == ("Beta_Pic", 115_000)
    assert table.observation.mjd == 57849.00350496
