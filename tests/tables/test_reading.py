import bz2
import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, Table
from astropy.time import Time
from hypothesis import given
from hypothesis import strategies as st

from survey_scorer.errors import UsageError
from survey_scorer.tables import booleans, numbers, positions, read_table
from tests.tables.saving import read, save

CLEAN = "path,star,host,feh\na.fits,HD 10700,N,-0.52\nb é.fits,µ Ara,Y,0.3\nc.fits,007,,\n"
SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace("0.", "0,"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "titles": "My stars, by path\nExported,2026-01-01\n\n" + CLEAN,
    "comments": '# an "open quote\n' + CLEAN.replace("c.fits", "#x.fits,HD 1,Y,0\nc.fits"),
    "commented header": "# made by hand\n# " + CLEAN,
    "header case": CLEAN.replace("path,star,host,feh", " Path , STAR,Host ,FeH"),
    "alias": CLEAN.replace("path", "Filename"),
    "alias of star": CLEAN.replace("star", "Target"),
    "empty rows": CLEAN.replace("c.fits", "\n  \n,,,\nc.fits") + ",,,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "short row": CLEAN.replace("007,,", "007"),
    "words": CLEAN.replace(",N,", ",false,").replace(",Y,", ",Yes,"),
    "digits": CLEAN.replace(",N,", ",0,").replace(",Y,", ",1,"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "markdown": "```\n" + CLEAN.replace(",", " | ").replace("feh", "feh\n--|--|--|--") + "```",
    "row of units": CLEAN.replace("feh", "feh\n,,,dex"),
    "separators beyond the header": CLEAN.replace("0.3", "0.3,, ,"),
    "space before a quote": CLEAN.replace(",HD 10700", ',  "HD 10700"'),
    "comment under a commented header": "# " + CLEAN.replace("feh", "feh\n# by hand"),
    "en dash": CLEAN.replace("-", "\N{EN DASH}"),
    "indented comments": "  # path of each star\n" + CLEAN.replace("c.fits", "  # a, b\nc.fits"),
    "n/a": CLEAN.replace("007,,", "007,,n/a"),
}


def assert_clean(table):
    assert table.columns.tolist() == ["path", "star", "host", "feh"]
    assert table["path"].tolist() == ["a.fits", "b é.fits", "c.fits"]
    assert table["star"].tolist() == ["HD 10700", "µ Ara", "007"]
    assert booleans(table, "host").tolist() == [False, True, pd.NA]
    np.testing.assert_array_equal(table["feh"], [-0.52, 0.3, np.nan])


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, variant):
    assert_clean(read_table(save(tmp_path, VARIANTS[variant]), ["path"]))


@pytest.mark.parametrize("variant", ["clean", "titles", "decimal commas", "tabs"])
def test_the_header_is_found_when_no_column_is_required(tmp_path, variant):
    assert_clean(read_table(save(tmp_path, VARIANTS[variant])))


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("suffix", ["ecsv", "vot", "XML", "parquet", "fits", "FIT", "fits.gz"])
def test_every_format_gives_the_same_table(tmp_path, suffix):
    frame = pd.DataFrame(
        {"Path": ["a.fits", "b.fits"], "host": ["Y", ""], "[Fe/H]": [0.25, np.nan], "n": [1, 2]}
    )
    path = tmp_path / f"my [1] table: ü.{suffix}"
    formats = {"ecsv": "ascii.ecsv", "vot": "votable", "XML": "votable"}
    if suffix == "parquet":
        frame.to_parquet(path)
    else:
        Table.from_pandas(frame).write(tmp_path / "plain", format=formats.get(suffix, "fits"))
        content = (tmp_path / "plain").read_bytes()
        path.write_bytes(gzip.compress(content) if suffix.endswith("gz") else content)
    table = read_table(path, ["path"])
    assert table["path"].tolist() == ["a.fits", "b.fits"]
    assert booleans(table, "host").tolist() == [True, pd.NA]
    np.testing.assert_array_equal(numbers(table, "fe_h"), [0.25, np.nan])
    assert table["n"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("file,host\na,Y\n", "needs a column `path` or `filename`; it begins 'file,host'"),
        ("path,Host,host\na,Y,N\n", "two columns called `host`"),
        ("path,host\na,Y\n,N\n", "row 3: `path` is empty"),
        ("path,feh\na,0,25\n", "row 2: 3 values for 2 columns"),
        ('path,star\na,"HD 1\nb,HD 2\n', "row 2: a quote is opened and never closed"),
        ("path\nA\nB\xe9\n".encode("latin-1"), "row 3: not UTF-8"),
        ("title\n\npath,host,feh\na,Y,0\nb,maybe,0\n", "row 5: `host` is 'maybe'"),
        ("path,host,feh\na,Y,about 0.2\n", "row 2: `feh` is 'about 0.2': that is not a number"),
        ("path;host;feh\na;Y;5,772\n", "row 2: `feh` is '5,772': the `,` may mark decimals or"),
        ("path;host;logg;feh\na;Y;4,4;5.772\n", "row 2: `feh` is '5.772'"),
    ],
)
def test_an_unclear_table_is_refused_with_its_row_and_cause(tmp_path, content, message):
    def interpret():
        table = read_table(save(tmp_path, content), ["path"])
        return booleans(table, "host"), numbers(table, "feh")

    with pytest.raises(UsageError, match=message):
        interpret()


@pytest.mark.parametrize("name", ["t.parquet", "t.fits", "t.vot", "t.ecsv", "t.xlsx", "t.csv.gz"])
def test_a_damaged_file_is_refused_by_name(tmp_path, name):
    with pytest.raises(UsageError, match=name):
        read_table(save(tmp_path, "not a table", name))


def test_a_missing_file_is_refused_by_name(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.csv: no such file"):
        read_table(tmp_path / "absent.csv")


def test_one_column_keeps_its_spaces_and_commas(tmp_path):
    table = read_table(save(tmp_path, 'path\na, b; c.fits\n"d e.fits"\n'), ["path"])
    assert table["path"].tolist() == ["a, b; c.fits", "d e.fits"]


def test_columns_may_be_lined_up_with_spaces(tmp_path):
    table = read_table(save(tmp_path, "# wave  species\n 5889.95\tNa\n6562.8   H \n"), ["wave"])
    assert table.to_dict("list") == {"wave": [5889.95, 6562.8], "species": ["Na", "H"]}


def test_a_gaia_identifier_keeps_every_digit(tmp_path):
    table = read_table(save(tmp_path, "star,gaia\nA,3946945413106333697\nB,\n"), ["star"])
    assert table["gaia"].tolist() == [3946945413106333697, pd.NA]


cells = st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), min_size=1)


@given(
    rows=st.lists(st.tuples(cells.filter(str.strip), st.floats(-1e9, 1e9)), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator, newline):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline)
    writer.writerows([("value", "path"), *((value, path) for path, value in rows)])
    table = read_table(save(tmp_path_factory.mktemp("csv"), text.getvalue()), ["path"])
    assert table["path"].tolist() == [path.strip() for path, _ in rows]
    assert numbers(table, "value").tolist() == [value for _, value in rows]


@pytest.mark.parametrize("separator", ";|\t")
def test_simbads_header_is_found_and_its_bands_are_told_apart_by_case(tmp_path, separator):
    text = "#;star;Mag r;Mag R\n1;HD 1;5.2;4.9\n"
    (tmp_path / "simbad.txt").write_text(text.replace(";", separator))
    row = read_table(tmp_path / "simbad.txt").iloc[0]
    assert (row["mag_r"], row["mag_r_lower"]) == (4.9, 5.2)


def test_a_fits_table_whose_text_is_not_utf8_is_refused(tmp_path):
    Table({"star": [b"HD 1xx"], "vmag": [3.5]}).write(tmp_path / "stars.fits")
    content = (tmp_path / "stars.fits").read_bytes().replace(b"HD 1xx", b"HD 1\xff\xfe")
    (tmp_path / "stars.fits").write_bytes(content)
    with pytest.raises(UsageError, match="cannot read"):
        read_table(tmp_path / "stars.fits")


@pytest.mark.parametrize(
    "cells",
    [
        ["0072", "13"],
        ["-007", "1"],
        ["12345678901234567890123", "1"],
        ["9223372036854775808", "1"],
        ["3946945413106333697", "2.45238E+18"],
        ["+3946945413106333697", "1.5"],
        ["0x1A", "12"],
        ["2026-01-02", "2026-01-03"],
        ["true", "false"],
        ["-", "none"],
        ["-15 56 14.9", "+20 46 08"],
    ],
)
def test_text_stays_as_typed(tmp_path, cells):
    table = read(tmp_path, f"star,code\nA,{cells[0]}\nB,{cells[1]}\n")
    assert table["code"].tolist() == cells


def test_one_identifier_far_down_keeps_its_column_text(tmp_path):
    table = read(tmp_path, "star,code\n" + "A,72\n" * 5000 + "B,0072\n")
    assert table["code"].iloc[[0, -1]].tolist() == ["72", "0072"]


def test_leading_zeros_are_only_padding_in_a_decimal_or_under_a_unit(tmp_path):
    table = read(tmp_path, "star,x,period\n,,deg\nA,026.5,007\n")
    assert table.loc[3, ["x", "period"]].tolist() == [26.5, 7]


@pytest.mark.parametrize("missing", ["null", "nan", "--", "~"])
def test_a_word_for_no_value_costs_an_identifier_no_digit(tmp_path, missing):
    table = read(tmp_path, f"star,gaia\nA,3946945413106333697\nB,{missing}\n")
    assert table["gaia"].tolist() == [3946945413106333697, pd.NA]


@pytest.mark.parametrize("suffix", ["ecsv", "vot", "parquet", "fits"])
def test_a_typed_format_keeps_its_text_its_integers_and_its_decimals(tmp_path, suffix):
    columns = {
        "version": ["3.10", "3.5"],
        "gaia": np.ma.array([3946945413106333697, 0], mask=[False, True]),
        "vmag": np.float32([3.49, 5.1]),
    }
    path = tmp_path / f"table.{suffix}"
    if suffix == "parquet":
        pq.write_table(pa.table(columns), path)
    else:
        Table(columns).write(path, format="votable" if suffix == "vot" else None)
    table = read_table(path)
    assert table["version"].tolist() == ["3.10", "3.5"]
    assert table["gaia"].tolist() == [3946945413106333697, pd.NA]
    assert table["vmag"].tolist() == [3.49, 5.1]


@pytest.mark.parametrize(
    ("form", "name"),
    [("parquet", "t.parquet"), ("fits", "t.fits"), ("ascii.ecsv", "t.ecsv"), ("ascii.ecsv", "t")],
)
def test_astropys_masks_units_and_coordinates_are_understood(tmp_path, form, name):
    columns = {
        "vmag": MaskedColumn([3.5, 0], mask=[False, True], unit="mag"),
        "coord": SkyCoord([22.5, 300], [-0.5, 20], unit="deg").galactic,
        "fluxes": np.ones((2, 3)),
    }
    Table(columns).write(tmp_path / name, format=form)
    table = read_table(tmp_path / name)
    assert list(table) == ["vmag", "ra", "dec"]
    np.testing.assert_array_equal(table["vmag"], [3.5, np.nan])
    np.testing.assert_allclose(positions(table), [[22.5, 300], [-0.5, 20]])
    assert table.attrs["units"]["vmag"] == "mag"


def test_astropys_times_are_dates_and_ragged_arrays_are_left_out(tmp_path):
    ragged = np.array([np.arange(2), np.arange(3)], dtype=object)
    table = Table({"bjd": Time([59000, 59000.5], format="mjd"), "orders": ragged})
    table.write(tmp_path / "t.ecsv")
    dates = [pd.Timestamp("2020-05-31"), pd.Timestamp("2020-05-31 12:00")]
    assert read_table(tmp_path / "t.ecsv").to_dict("list") == {"bjd": dates}


def test_a_format_is_known_inside_any_compression(tmp_path):
    pd.DataFrame({"version": ["3.10"]}).to_parquet(tmp_path / "t")
    path = save(tmp_path, bz2.compress((tmp_path / "t").read_bytes()), "t.parquet.bz2")
    assert read_table(path)["version"].tolist() == ["3.10"]


@pytest.mark.parametrize(
    ("headings", "names"),
    [
        ("e_Vmag,E_Vmag", ["e_vmag_lower", "e_vmag"]),
        ("rmag,Rmag,e_rmag,e_Rmag", ["rmag_lower", "rmag", "e_rmag_lower", "e_rmag"]),
        ("_RAJ2000,RAJ2000", ["vizier_raj2000", "raj2000"]),
    ],
)
def test_headings_that_differ_in_meaning_get_different_names(tmp_path, headings, names):
    assert list(read(tmp_path, f"star,{headings}\n")) == ["star", *names]


def test_a_catalogues_clashing_headings_are_numbered_with_a_warning(tmp_path, caplog):
    table = read(tmp_path, "star,VMAG,Vmag\n,mag,mag\nA,5.68,3.5\n")
    assert table.loc[3, ["vmag", "vmag_2"]].tolist() == [3.5, 5.68]
    assert "has both `Vmag` and `VMAG`, so the second is read as `vmag_2`" in caplog.text


def test_a_csv_is_read_without_importing_astropy(tmp_path):
    path = save(tmp_path, "star,ra,dec\nA,01:44:04.1,-15 56 15\n")
    code = (
        "import sys; from survey_scorer.tables import positions, read_table; "
        "positions(read_table(sys.argv[1])); print('astropy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "False\n"
