import pytest
from astropy.table import Table

from survey_scorer.tables import read_table
from survey_scorer.targets.exports import export_table
from survey_scorer.targets.selection import select_candidates
from tests.tables.saving import save
from tests.tables.test_downloads import CDS_ROWS, DESCRIPTION, IPAC, SIMBAD, VIZIER
from tests.targets.surveys import hosts_in, publish, spectrum

TYPED = "star,programme,angle,note\nHD 1,0072,-15:56:15,=1+1\nHD 2,72,+20 46 08,-2+3\n"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joining")
    spectra = [spectrum("HD 1", 0.9, ra=22.5, dec=-0.5), spectrum("HD 2", 0.8, ra=300.0, dec=20.25)]
    return publish(folder / "out", spectra, hosts_in(folder))


@pytest.fixture
def join(out, tmp_path):
    return lambda text, **filters: select_candidates(out, join=save(tmp_path, text), **filters)


@pytest.mark.parametrize(
    "text",
    [
        VIZIER,
        VIZIER.replace("Name", "Other"),
        SIMBAD,
        IPAC,
        DESCRIPTION + CDS_ROWS,
        "Name,HIP,HD,Vmag\nmy favourite,,1,3.50\n",
        "HD,Vmag\n000001,3.50\n",
        "star,Vmag,e_Vmag,E_Vmag\nHD 1,3.50,0.01,0.02\n",
        "ra,dec,GL,GB,Vmag\n22.5,-0.5,143,-61,3.5\n",
    ],
)
def test_a_download_joins_as_it_is(join, text, caplog):
    stars = join(text, max_vmag=4)
    assert stars[["star", "vmag"]].values.tolist() == [["HD 1", 3.5]]
    assert "None of" not in caplog.text


def test_magnitudes_that_a_format_declares_as_text_are_numbers(out, tmp_path):
    Table({"star": ["HD 1"], "V": ["3.50"]}).write(tmp_path / "own.fits")
    assert select_candidates(out, join=tmp_path / "own.fits")["vmag"][0] == 3.5


@pytest.mark.parametrize(("value", "star"), [("0072", "HD 1"), ("72", "HD 2")])
def test_a_condition_tells_identifiers_apart_by_their_zeros(join, value, star):
    assert join(TYPED, where=[f"programme = {value}"])["star"].tolist() == [star]


@pytest.mark.parametrize("suffix", ["csv", "ecsv", "fits", "vot", "parquet"])
def test_joined_text_is_exported_as_typed(join, tmp_path, suffix):
    export_table(join(TYPED), tmp_path / f"targets.{suffix}")
    table = read_table(tmp_path / f"targets.{suffix}")
    assert table["programme"].tolist() == ["0072", "72"]
    assert table["angle"].tolist() == ["-15:56:15", "+20 46 08"]
    assert table["note"].tolist() == (["'=1+1", "'-2+3"] if suffix == "csv" else ["=1+1", "-2+3"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("star,x\n", "it has no row with a name or a position"),
        ("star,x\n1,5\n", "write the catalogue before each number"),
        ("star,x\nHIP 8,5\n", "such as 'HIP 8', and the stars such as 'HD 1'; add `ra` and `dec`"),
        ("ra,dec,x\n1.5,-0.5,5\n", "if they are in hours"),
        ("ra,dec,x\n100,-0.5,5\n", "no position in it is near a star"),
        ("star,ra,dec,x\nHIP 8,100,0,5\n", "it may be of other stars"),
    ],
)
def test_a_join_that_matches_nothing_says_why(join, caplog, text, cause):
    assert join(text)["x"].isna().all()
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warning.startswith("None of the 2 stars is in")
    assert cause in warning


def test_positions_cannot_match_stars_that_have_none(tmp_path, caplog):
    out = publish(tmp_path / "out", [spectrum("HD 1", 0.9)], hosts_in(tmp_path))
    select_candidates(out, join=save(tmp_path, "ra,dec\n100,0\n"))
    assert "it has only positions, and the stars have none" in caplog.text
