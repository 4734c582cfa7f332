import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from survey_scorer.errors import UsageError
from survey_scorer.tables import booleans, numbers, positions, read_table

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
    "n/a": CLEAN.replace("007,,", "007,,n/a"),
}


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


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
    def read():
        table = read_table(save(tmp_path, content), ["path"])
        return booleans(table, "host"), numbers(table, "feh")

    with pytest.raises(UsageError, match=message):
        read()


@pytest.mark.parametrize("name", ["t.parquet", "t.fits", "t.vot", "t.ecsv", "t.xlsx"])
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


def test_positions_are_degrees_or_sexagesimal(tmp_path):
    content = "star,RA,Dec\nA,01:30:00,-00 30 00\nB,22.5,-0.5\nC,1h30m,-0d30m\nD,,\n"
    ra, dec = positions(read_table(save(tmp_path, content), ["star"]))
    np.testing.assert_allclose(ra, [22.5, 22.5, 22.5, np.nan])
    np.testing.assert_allclose(dec, [-0.5, -0.5, -0.5, np.nan])


def test_positions_follow_their_declared_units(tmp_path):
    Table({"RA": [1.5], "Dec": [-np.pi / 6]}, units=["hourangle", "rad"]).write(tmp_path / "t.ecsv")
    np.testing.assert_allclose(positions(read_table(tmp_path / "t.ecsv")), [[22.5], [-30]])


@pytest.mark.parametrize("position", ["361,0", "10,91", "north,0", "25:00:00,0"])
def test_an_impossible_position_is_refused(tmp_path, position):
    with pytest.raises(UsageError, match="row 2"):
        positions(read_table(save(tmp_path, f"star,ra,dec\nA,{position}\n"), ["star"]))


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
