import numpy as np
import pytest
from astropy.table import Table

from survey_scorer.errors import UsageError
from survey_scorer.stars.velocities.nights import COLUMNS
from survey_scorer.stars.velocities.tables import read_velocities


@pytest.fixture
def read(tmp_path):
    def read(text, name="velocities.csv"):
        (tmp_path / name).write_text(text)
        return read_velocities(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "star,mjd,rv_ms,rv_error_ms\nHD 1,55000.25,-12.5,2",
        "My velocities\n\nTarget;BJD;RV (m/s);RV err (m/s)\n\nHD 1;2455000,75;-12,5;2,0\n",
        "name,JD,RV [km/s],e_RV [km/s]\nHD 1,2455000.75,-0.0125,0.002",
        "object\tBJD_TDB - 2450000\trv_kms\trv_err_ms\nHD 1\t5000.75\t-0.0125\t2",
        "star,BJD-2400000.5,rv_ms,rv_ms_err\nHD 1,55000.25,-12.5,2",
        "star,MJD-50000,rv_kms,rv_err\nHD 1,5000.25,-0.0125,0.002",
        "star,bjd,rv_mps,error\nHD 1,55000.75,-12.5,2",
        "star,mjd,rv_ms,rv_error_ms\nHD 1,2455000.75,-12.5,2",
        '# star time mnvel errvel\n"HD 1" 2455000.75 -12.5 2',
        "Name\tBJD\tRV\te_RV\n \td\tkm/s\tm/s\n----\t---\t--\t--\nHD 1\t2455000.75\t-0.0125\t2",
    ],
)
def test_the_usual_names_and_units_give_one_result(read, text):
    table = read(text)
    assert list(table) == COLUMNS
    assert table.loc[0].tolist() == ["HD 1", 55000.25, -12.5, 2, "unknown"]


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "vot"])
def test_a_declared_unit_is_heeded(tmp_path, suffix):
    columns = {"star": ["HD 1"], "mjd": [55000.0], "rv": [1.5], "rv_err": [2.0]}
    table = Table(columns, units={"rv": "km/s", "rv_err": "m/s"})
    table.write(tmp_path / f"v.{suffix}", format="votable" if suffix == "vot" else None)
    read = read_velocities(tmp_path / f"v.{suffix}")
    assert read.loc[0, ["rv_ms", "rv_error_ms"]].tolist() == [1500, 2]


@pytest.mark.parametrize(
    "header",
    [
        "target,BJD,RV_mlc_nzp,e_RV_mlc_nzp,RV_drs_nzp,e_RV_drs_nzp,f_RV,BJD_DRS",
        "Name,BJD,DRVmlcnzp,e_DRVmlcnzp,RVdrsnzp,e_RVdrsnzp,Flag,BJDDRS",
    ],
)
def test_the_rvbank_gives_its_corrected_velocities_that_have_no_flag(read, header, caplog):
    rows = [
        "HD1,2455000.5,3.5,0.9,16003,1,0,2455000.5",
        "HD1,2455001.5,80,9,16080,9,64,2455001.5",
        "HD1,2455002.5,-9999999,0.9,16003,1,0,2455002.5",
        "GJ2,2455003.5,-1,0.8,16003,1,0,2455003.5",
    ]
    table = read("\n".join([header, *rows]))
    assert table["rv_ms"].tolist() == [3.5, -1]
    assert table["instrument"].tolist() == ["HARPS RVBank HD1", "HARPS RVBank GJ2"]
    assert "left out 2 of 4 rows" in caplog.text


@pytest.mark.parametrize("values", ["-16.6405\t0.0004", "-16640.5\t0.4"])
def test_an_rdb_file_in_either_unit_takes_its_star_and_instrument_from_its_name(read, values):
    text = f"rjd\tvrad\tsvrad\tfwhm\n---\t----\t-----\t----\n55000.75\t{values}\t6.2\n"
    row = read(text, "HD10700_HARPS03_DRS-3-5.rdb").loc[0]
    assert row.tolist() == ["HD 10700", 55000.25, pytest.approx(-16640.5), 0.4, "HARPS"]


def test_dace_keeps_reductions_apart_and_drops_what_failed_its_check(read):
    rows = [
        "rjd,rv,rv_err,ins_name,drs_version,drs_qc",
        "55000.5,-16640.5,0.4,HARPS03,3.5,True",
        "55001.5,-16540.5,0.4,HARPS03,3.5,False",
        "55002.5,-16600.5,0.4,HARPS03,3.10,True",
    ]
    table = read("\n".join(rows), "tauCet.csv")
    assert table["instrument"].tolist() == ["HARPS03 (3.5)", "HARPS03 (3.10)"]
    assert set(table["star"]) == {"tau Cet"}


def test_rows_without_a_measurement_are_left_out(read):
    good = ["55000,1,2", "55001,2,2", "55002,3,2"]
    bad = ["55003,-999,2", "55004,nan,2", "55005,1,0", "55006,1,-1", "55007,1,", ",1,2", "0,1,2"]
    table = read("\n".join(["mjd,rv_ms,rv_error_ms", *good, *bad, "55008,inf,2"]), "HD1.csv")
    np.testing.assert_array_equal(table["rv_ms"], [1, 2, 3])


def test_a_table_with_no_rows_has_no_velocities(read):
    assert read("star,mjd,rv_ms,rv_error_ms\n").empty


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("star,mjd,rv,rv_err\nA,55000,12.5,2", "unit of `rv` is unclear; rename it `rv_ms`"),
        ("star,mjd,rv_kms,rv_err\nA,55000,12.5,2", "unit of `rv_err` is unclear"),
        ("star,rjd,vrad,svrad\nA,55000,12.5,0.2", "unit of `vrad` is unclear"),
        ("star,mjd,rv_ms,rv_error_ms\nA,55000,12.5,0.002", "if they are in km/s"),
        ("star,mjd,rv_kms,rv_error_kms\nA,55000,16640,1", "row 2: .* check the unit"),
        ("star,mjd,rv_ms,rv_error_ms\n,d,km/s,km/s\nA,55000,1,2", "declared to be in km/s"),
        ("star,mjd,rv_ms\nA,55000,12.5", "needs a column of errors"),
        ("star,mjd,rv_ms,rv_error_ms\nA,55000,12.5,0", "no usable row"),
        ("star,rv_ms,rv_error_ms\nA,12.5,2", "needs a column of times"),
        ("star,bjd,rv_ms,rv_error_ms\nA,5000.5,12.5,2", "as in `bjd-2450000`"),
        ("star,mjd,rv_ms,rv_error_ms\nA,55000,fast,2", "row 2: .* not a number"),
        ("star,mjd,rv_ms,rv_error_ms\nA,55000,1,2\n,55001,1,2", "row 3: `star` is empty"),
        ("mjd,rv_ms,rv_error_ms\n55000,12.5,2", "add a column `star`, or name the file"),
    ],
)
def test_what_cannot_be_understood_is_refused_with_its_cure(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def in_kms(header, error):
    """A host that moves by 50 m/s, with its velocities in km/s."""
    rows = (f"HD 1,{55000 + 9 * n},{20 + 0.05 * np.sin(n):.4f},{error}" for n in range(8))
    return "\n".join([header, *rows])


@pytest.mark.parametrize("columns", ["vrad,svrad", "mnvel,errvel"])
def test_kms_are_not_guessed_to_be_ms_which_would_make_a_host_look_flat(read, columns):
    with pytest.raises(UsageError, match="varies far less than the errors"):
        read(in_kms(f"star,rjd,{columns}", error=1.2))


def test_a_stated_unit_that_makes_a_star_too_flat_is_believed_with_a_warning(read, caplog):
    read(in_kms("star,mjd,rv_kms,rv_error_ms", error=1.2))
    assert not caplog.text
    assert len(read(in_kms("star,mjd,rv_ms,rv_error_ms", error=1.2))) == 8
    assert "will look flat" in caplog.text


@pytest.mark.parametrize("column", ["Spectrograph", "Instr.", "Facility", "dataset"])
def test_the_instrument_is_found_under_its_other_names(read, column):
    table = read(f"star,mjd,rv_ms,rv_error_ms,{column}\nA,55000,1,2,HARPS\nA,55001,90,2,HIRES")
    assert table["instrument"].tolist() == ["HARPS", "HIRES"]


def test_an_mjd_that_is_no_date_gives_a_warning(read, caplog):
    assert read("star,mjd,rv_ms,rv_error_ms\nA,7170.5,1,2")["mjd"].item() == 7170.5
    assert "7170.5 is not a real date" in caplog.text


def test_letter_case_does_not_split_an_instrument(read):
    table = read("star,mjd,rv_ms,rv_error_ms,inst\nA,55000,1,2,HARPS\nA,55001,90,2,harps")
    assert table["instrument"].tolist() == ["HARPS", "HARPS"]
