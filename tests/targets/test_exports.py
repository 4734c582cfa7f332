import csv
import io
import subprocess

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.io import fits, votable
from astropy.io.votable.ucd import check_ucd
from astropy.table import Table

from survey_scorer.errors import UsageError
from survey_scorer.targets.exports import export_table
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, SELECTION_SCHEMA
from survey_scorer.targets.selection import select_candidates
from tests.targets.surveys import AWKWARD_NAMES, hosts_in, publish, spectrum

NAMES = [*AWKWARD_NAMES, "HD 1", "HD 3"]
FORMATS = ["parquet", "csv", "ecsv", "fits", "vot"]


@pytest.fixture(scope="module")
def stars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    spectra = [
        spectrum(n, 0.9 - i / 10, ra=10.0 + i, dec=-3.5) for i, n in enumerate(AWKWARD_NAMES)
    ]
    spectra += [spectrum("HD 1", 0.2), spectrum("HD 3", 0.1, quality_flags=["sun", "low_snr"])]
    (folder / "own.csv").write_text("star,gaia,note,blank\nHD 1,4472832130942575873,@SUM(A1),\n")
    out = publish(folder / "out", spectra, hosts_in(folder))
    return select_candidates(out, unranked=True, join=folder / "own.csv")


@pytest.fixture(scope="module")
def exports(stars, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for suffix in FORMATS:
        export_table(stars, folder / f"targets.{suffix}")
    return {suffix: str(folder / f"targets.{suffix}") for suffix in FORMATS}


def assert_intact(table, suffix):
    def cells(column):
        return [None if pd.isna(cell) else cell for cell in table[column]]

    names = list(NAMES)
    if suffix == "csv":
        names[0] = "'=1+1"
    if suffix == "fits":
        names[4] = r"\xc5ngstr\xf6m #7"
    assert cells("star") == names
    assert cells("rank") == [1, 2, 3, 4, 5, 6, None]
    assert cells("score") == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.5, 0.2, 0.1])
    assert cells("dec") == [-3.5] * 5 + [None] * 2
    truths = {"true": True, "false": False}
    assert [truths.get(c, c) for c in cells("known_giant")] == [False] * 5 + [True, None]
    flags = table["quality_flags"].iloc[-1]
    assert (list(flags) if suffix == "parquet" else flags.split("|")) == ["low_snr", "sun"]


@pytest.mark.parametrize(("suffix", "read"), [("parquet", pd.read_parquet), ("csv", pd.read_csv)])
def test_pandas_opens_its_formats(exports, suffix, read):
    assert_intact(read(exports[suffix]), suffix)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_duckdb_opens_its_formats(exports, suffix):
    table = duckdb.execute(f"select * from read_{suffix}(?)", [exports[suffix]]).df()
    assert_intact(table, suffix)
    assert table["gaia"][5] == 4472832130942575873


@pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("suffix", FORMATS)
def test_astropy_opens_every_format_without_a_warning(exports, suffix):
    table = Table.read(exports[suffix])
    assert_intact(pd.DataFrame({name: table[name].tolist() for name in table.colnames}), suffix)
    if suffix != "csv":
        assert (table["dec"].unit, table["rv_kms"].unit) == (units.deg, units.km / units.s)


@pytest.mark.integration
@pytest.mark.parametrize("suffix", ["csv", "fits", "vot"])
def test_stilts_opens_its_formats(exports, suffix):
    def stilts(*options):
        command = ["stilts", "tpipe", f"in={exports[suffix]}", "ofmt=votable", *options]
        read = votable.parse_single_table(io.BytesIO(subprocess.check_output(command)))
        return read.to_table(use_names_over_ids=True)

    table = stilts()
    cells = pd.DataFrame({name: table[name].tolist() for name in table.colnames})
    # STILTS keeps text of no declared encoding as bytes, so that name is not compared.
    if suffix != "fits":
        cells.loc[4, "star"] = NAMES[4]
    assert_intact(cells, suffix)
    if suffix != "csv":
        assert (table["dec"].unit, table["dec"].meta["ucd"]) == (units.deg, "pos.eq.dec;meta.main")


@pytest.mark.integration
def test_the_votable_passes_the_validator_of_stilts(exports):
    found = subprocess.run(["stilts", "votlint", exports["vot"]], capture_output=True, text=True)
    assert (found.returncode, found.stdout + found.stderr) == (0, "")


def test_every_ucd_is_in_the_standard_vocabulary():
    ucds = [f.metadata[b"ucd"].decode() for f in (*CANDIDATES_SCHEMA, *SELECTION_SCHEMA)]
    assert [ucd for ucd in ucds if not check_ucd(ucd, check_controlled_vocabulary=True)] == []


def test_ucds_and_the_models_caveats_travel_with_the_table(exports):
    ucd, header = "pos.eq.ra;meta.main", fits.getheader(exports["fits"], 1)
    assert pq.read_schema(exports["parquet"]).field("ra").metadata[b"ucd"].decode() == ucd
    assert Table.read(exports["ecsv"])["ra"].meta["ucd"] == ucd
    assert Table.read(exports["vot"])["ra"].meta["ucd"] == ucd
    assert (header["TTYPE4"], header["TUCD4"]) == ("ra", ucd)
    assert "untrained" in header["MEANING"]
    assert "untrained" in Table.read(exports["ecsv"]).meta["meaning"]
    assert "untrained" in Table.read(exports["vot"]).meta["description"]


def test_no_text_in_a_csv_can_start_a_formula(exports):
    with open(exports["csv"], encoding="utf-8") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    assert (rows[0]["star"], rows[5]["note"], rows[0]["dec"]) == ("'=1+1", "'@SUM(A1)", "-3.5")


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_empty_selection_keeps_its_columns(stars, tmp_path, suffix):
    export_table(stars[:0], tmp_path / f"none.{suffix}")
    table = Table.read(tmp_path / f"none.{suffix}")
    assert (len(table), table.colnames) == (0, list(stars))


def test_control_codes_do_not_break_a_votable(stars, tmp_path):
    export_table(stars.assign(star="a\x1b\x00\nb"), tmp_path / "t.vot")
    assert Table.read(tmp_path / "t.vot")["star"][0] == "a   b"


def test_a_file_is_replaced_only_on_request(stars, tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("mine")
    with pytest.raises(UsageError, match="exists already"):
        export_table(stars, path)
    assert path.read_text() == "mine"
    export_table(stars, path, overwrite=True)
    assert len(pd.read_csv(path)) == len(stars)


def test_a_runs_own_table_is_never_replaced(stars, tmp_path):
    (tmp_path / "store.zarr").mkdir()
    with pytest.raises(UsageError, match="belongs to a run"):
        export_table(stars, tmp_path / "candidates.parquet", overwrite=True)


def test_an_unknown_suffix_is_refused(stars, tmp_path):
    with pytest.raises(UsageError, match=r"end it in \.parquet"):
        export_table(stars, tmp_path / "targets.xlsx")
