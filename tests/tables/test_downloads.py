"""Tables in the layouts of VizieR, SIMBAD, IPAC and the journals, with values of our own."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table

from survey_scorer.archives.listing import list_sources
from survey_scorer.errors import UsageError
from survey_scorer.stars.planet_tables import GIANT_MASS, read_planet_rows
from survey_scorer.stars.star_tables import read_stars
from survey_scorer.stars.velocities.tables import read_velocities
from survey_scorer.tables import booleans, numbers, positions, read_table
from tests.tables.saving import read, save

RULE = "-" * 80
VIZIER = """\
#
#   VizieR Astronomical Server vizier.cds.unistra.fr
#INFO\t-out.max=50

#RESOURCE=yCat_1
#Table\tI_1_stars:
#Column\t_RAJ2000\t(F8.4)\tRight ascension\t[ucd=pos.eq.ra]
#Column\tName\t(A9)\tName of the star\t[ucd=meta.id;meta.main]
_RAJ2000;_DEJ2000;Name;RAJ2000;DEJ2000;Vmag;Code
deg;deg; ;"h:m:s";"d:m:s";mag;
--------;--------;---------;--------;---------;-----;----
022.5000;-00.5000;HD 1     ;01 30 00;-00 30 00; 3.50;0072
300.0000;+20.2500;HD 2     ;20 00 00;+20 15 00;     ;0100

"""
SIMBAD = """\
C.D.S.  -  SIMBAD4 rel 1.8  -  2026.01.02CET03:04:05

Vmag < 9
--------

Number of objects : 2

#|identifier|typ|coord1 (ICRS,J2000/2000)|Mag V|#bib
-|----------|---|------------------------|-----|----
1|HD 1      |PM*|01 30 00.0 -00 30 00    | 3.50|  12
2|HD 2      |*  |20 00 00.0 +20 15 00    |    ~|   3
====================================================

"""
IPAC = """\
\\fixlen = T
\\ A comment
|   name|     ra|    dec|  vmag| code|
|   char| double| double|double| char|
|       |    deg|    deg|   mag|     |
|   null|   null|   null|  -999| null|
    HD 1    22.5    -0.5   3.50  0072

    HD 2   300.0   20.25   -999  0100
"""
DESCRIPTION = f"""\
Title: Two stars
{"=" * 80}
Byte-by-byte Description of file: table1.dat
{RULE}
   Bytes Format Units   Label     Explanations
{RULE}
   1-  4  A4    ---     Name      Name of the star
   6-  7  I2    h       RAh       Right ascension (J2000)
   9- 10  I2    min     RAm       Right ascension (J2000)
  12- 15  F4.1  s       RAs       Right ascension (J2000)
      17  A1    ---     DE-       Sign of the declination (J2000)
  18- 19  I2    deg     DEd       Declination (J2000)
  21- 22  I2    arcmin  DEm       Declination (J2000)
  24- 25  I2    arcsec  DEs       Declination (J2000)
  27- 31  F5.2  mag     Vmag      ?=99.99 V magnitude
  33- 36  A4    ---     Code      Programme
{RULE}
"""
CDS_ROWS = "HD 1 01 30 00.0 -00 30 00  3.50 0072\nHD 2 20 00 00.0 +20 15 00 99.99 0100\n"
DOWNLOADS = {
    "asu.tsv": (VIZIER.replace(";", "\t"), [12, 13]),
    "semicolons.tsv": (VIZIER, [12, 13]),
    "bars.tsv": (VIZIER.replace(";", "|"), [12, 13]),
    "irsa.tbl": (IPAC, [7, 9]),
    "crlf.txt": (IPAC.replace("\n", "\r\n"), [7, 9]),
    "apj_mrt.txt": (DESCRIPTION + CDS_ROWS, [18, 19]),
    "table1.dat": (CDS_ROWS, [1, 2]),
    "table1.dat.gz": (gzip.compress(CDS_ROWS.encode()), [1, 2]),
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_gives_its_values_units_nulls_and_lines(tmp_path, name):
    content, lines = DOWNLOADS[name]
    save(tmp_path, DESCRIPTION, "ReadMe")
    table = read(tmp_path, content, name=name)
    assert table.index.tolist() == lines
    assert table[["name", "code"]].values.tolist() == [["HD 1", "0072"], ["HD 2", "0100"]]
    np.testing.assert_array_equal(table["vmag"], [3.5, np.nan])
    np.testing.assert_allclose(positions(table), [[22.5, 300], [-0.5, 20.25]])
    assert table.attrs["units"]["vmag"] == "mag"


@pytest.mark.parametrize("content", [VIZIER, SIMBAD, IPAC, DESCRIPTION + CDS_ROWS])
def test_a_download_serves_as_a_table_of_stars(tmp_path, content):
    stars = read_stars(save(tmp_path, content, "stars.txt"))
    assert stars["star"].tolist() == ["HD 1", "HD 2"]
    np.testing.assert_allclose(stars[["dec", "vmag"]], [[-0.5, 3.5], [20.25, np.nan]])


@pytest.mark.parametrize(
    ("content", "line"), [(VIZIER, 12), (IPAC, 7), (DESCRIPTION + CDS_ROWS, 18)]
)
def test_a_bad_number_in_a_download_is_named_by_its_line(tmp_path, content, line):
    with pytest.raises(UsageError, match=f"row {line}: `vmag` is '3.5O': that is not a number"):
        numbers(read(tmp_path, content.replace("3.50", "3.5O")), "vmag")


@pytest.mark.parametrize("comment", ["#Column\tName\t(A4)", "#   VizieR Astronomical Server"])
def test_viziers_row_of_units_is_known_whatever_the_units(tmp_path, comment):
    table = read(tmp_path, f"#\n{comment}\nName;Teff\n;K\n----;----\nHD 1;5772\n")
    assert (table["teff"].tolist(), table.attrs["units"]) == ([5772], {"teff": "K"})


def test_two_tables_in_one_file_are_not_run_together(tmp_path):
    with pytest.raises(UsageError, match="several of VizieR's tables"):
        read(tmp_path, VIZIER + "#Table\tI_1_notes:\n#Column\tName\nName;Note\n")
    document = votable.from_table(Table({"star": ["A"]}))
    document.resources.append(votable.from_table(Table({"note": ["x"]})).resources[0])
    document.to_xml(str(tmp_path / "two.vot"))
    with pytest.raises(UsageError, match="it holds 2 tables"):
        read_table(tmp_path / "two.vot")


def test_an_ipac_value_that_is_out_of_line_is_not_cut(tmp_path):
    with pytest.raises(UsageError, match="row 9: a value does not lie between"):
        read(tmp_path, IPAC.replace("    HD 2 ", "    HD 23"))


def test_an_ipac_table_needs_no_types(tmp_path):
    table = read(tmp_path, "|star |code|vmag|\n HD 1  0072  3.5\n")
    assert table.loc[2].tolist() == ["HD 1", "0072", 3.5]


def test_a_markdown_table_is_not_taken_for_ipac(tmp_path):
    table = read(tmp_path, "| star | vmag |\n|:--|--:|\n| HD 1 | 3.5 |\n")
    assert table.to_dict("list") == {"star": ["HD 1"], "vmag": [3.5]}


def test_a_readme_applies_only_to_the_files_that_it_describes(tmp_path):
    readme = save(tmp_path, DESCRIPTION, "ReadMe")
    assert read(tmp_path, "star vmag\nA 3.5\n", name="own.dat")["vmag"].tolist() == [3.5]
    with pytest.raises(UsageError, match="only describes tables"):
        read_table(readme)


def test_positions_for_1950_are_not_taken_for_j2000(tmp_path, caplog):
    ra, _ = positions(read(tmp_path, DESCRIPTION.replace("J2000", "B1950") + CDS_ROWS))
    assert ra.isna().all()
    assert "`rah_b1950`, but its positions were not read" in caplog.text


def test_a_blank_in_an_ascii_fits_table_is_missing_and_not_zero(tmp_path):
    column = fits.Column("HD", "I6", array=[5, 888888, 999999], null="999999", ascii=True)
    names = fits.Column("Name", "A1", array=["a", "b", "c"], ascii=True)
    content = io.BytesIO()
    fits.TableHDU.from_columns([column, names]).writeto(content)
    table = read(tmp_path, content.getvalue().replace(b"888888", b" " * 6), name="asu.fit")
    assert table["hd"].tolist() == [5, pd.NA, pd.NA]


def test_a_null_among_true_and_false_in_fits_is_missing_and_not_false(tmp_path):
    content = io.BytesIO()
    Table({"star": ["A", "B", "C"], "host": [True, False, False]}).write(content, format="fits")
    as_topcat_saves_it = content.getvalue().replace(b"ATBFCF", b"ATB\0CF")
    table = read(tmp_path, as_topcat_saves_it, name="labels.fits")
    assert booleans(table, "host").tolist() == [True, pd.NA, False]


@pytest.mark.parametrize("form", ["votable", "fits"])
def test_a_query_result_is_known_without_a_suffix(tmp_path, form):
    Table({"source_id": [3946945413106333697]}).write(tmp_path / "result", format=form)
    assert read_table(tmp_path / "result")["source_id"].tolist() == [3946945413106333697]


def test_nasas_planets_are_read_from_ipac(tmp_path):
    columns = {"pl_name": ["A b", "A c"], "hostname": ["HD 1", "HD 1"], "pl_bmassjlim": [0, 0]}
    table = Table(columns | {"pl_bmassj": MaskedColumn([1.5, 0], mask=[False, True])})
    table.write(tmp_path / "ps.tbl", format="ascii.ipac")
    rows = read_planet_rows(tmp_path / "ps.tbl", GIANT_MASS)
    assert [planets[0].giant for planets in rows["planets"]] == [True, None]


def test_a_journals_velocities_are_read_in_their_declared_units(tmp_path):
    columns = {"Name": ["HD 1"], "BJD": [2455000.75], "RV": [1.5], "e_RV": [2.0]}
    Table(columns, units={"RV": "km/s", "e_RV": "m/s"}).write(tmp_path / "t.txt", format="mrt")
    row = read_velocities(tmp_path / "t.txt").iloc[0]
    assert row[["mjd", "rv_ms", "rv_error_ms"]].tolist() == [55000.25, 1500, 2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("files.tbl", "|path  |RAJ2000|DEJ2000|\n a.fits 22.5    -0.5\n"),
        ("files.rdb", "path\tra\tdec\nS\tN\tN\na.fits\t22.5\t-0.5\n"),
    ],
)
def test_an_ipac_or_rdb_table_is_a_manifest_with_its_positions(tmp_path, name, content):
    save(tmp_path, "", "a.fits")
    manifest = save(tmp_path, content, name)
    (file,) = list_sources([str(manifest)]).files
    assert (file.source, file.ra, file.dec) == (str(tmp_path / "a.fits"), 22.5, -0.5)
