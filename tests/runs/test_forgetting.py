import shutil

import pytest
from astropy.io import fits

from survey_scorer import clean, forget, load_spectra, verify
from survey_scorer.errors import UsageError
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES
from tests.bundles import write_depth_bundle
from tests.files import settle, write_star
from tests.outputs import assert_same_tables, by_file, snapshot, stars

ALL = {f"HD {1000 + number}" for number in range(4)}


def test_a_star_is_forgotten_with_all_its_spectra_and_comes_back_whole(
    nightly, archive, out, tmp_path
):
    shutil.copy(archive / "0.fits", archive / "copy.fits")
    write_star(archive / "alias.fits", 8, name="HIP 7", ra=1.0)
    nightly()
    before = shutil.copytree(out, tmp_path / "before")
    assert len(forget(out, "hd1000").changed) == 3
    assert (stars(out), by_file(out).loc["alias.fits", "cause"]) == (ALL - {"HD 1000"}, "forgotten")
    assert (load_spectra(out, "HD 1000"), verify(out).sound) == ([], True)
    assert forget(out, "HD 1000").changed.empty

    assert (nightly().exit_status, stars(out)) == (0, ALL - {"HD 1000"})
    shutil.rmtree(archive)
    clean(out)
    assert forget(out, ["HIP 7"], undo=True).stars == 4
    assert_same_tables(out, before)


def test_a_file_is_forgotten_until_its_content_changes(nightly, archive, out, monkeypatch):
    nightly()
    monkeypatch.chdir(archive)
    forget(out, ["0.fits", archive / "1.fits"])
    settle(archive / "0.fits")  # a new date alone is no change
    write_star(archive / "1.fits", 1, feh=0.3)
    nightly()
    assert stars(out) == ALL - {"HD 1000"}


def test_a_folder_is_forgotten(nightly, archive, out):
    write_star(archive / "bad night/4.fits", 4)
    write_star(archive / "bad night 2/5.fits", 5)
    nightly()
    forget(out, archive / "bad night")
    assert stars(out) == ALL | {"HD 1005"}


def test_a_star_is_known_by_its_name_among_the_planets_which_stay_marked(nightly, out, tmp_path):
    (tmp_path / "planets.csv").write_text(
        "pl_name,hostname,hd_name,ra,dec,pl_bmassj,pl_bmassjlim\n"
        "b,51 Peg,HD 1000,1,-30,1,0\nb,47 UMa,HD 1001,2,-30,1,0\n"
    )
    nightly(planets=tmp_path / "planets.csv")
    before = shutil.copytree(out, tmp_path / "before")
    assert forget(out, "51 Peg").stars == 3
    forget(out, "51 Peg", undo=True)
    assert_same_tables(out, before)


def test_undoing_after_a_change_of_model_needs_no_run(nightly, out, tmp_path):
    nightly()
    forget(out, "HD 1000")
    write_depth_bundle(tmp_path / "other", gain=3)
    nightly(model=tmp_path / "other")
    assert forget(out, "HD 1000", undo=True).stars == 4


def test_a_file_that_keeps_failing_can_be_silenced_until_it_appears(
    nightly, archive, out, tmp_path
):
    (tmp_path / "list.csv").write_text("path\narchive/0.fits\narchive/late.fits\n")
    assert nightly(tmp_path / "list.csv").exit_status == 1
    forget(out, archive / "late.fits")
    assert nightly(tmp_path / "list.csv").exit_status == 0
    write_star(archive / "late.fits", 5)
    assert nightly(tmp_path / "list.csv").counts == {"scored": 2}


@pytest.mark.parametrize("names", [["HD 1000", "HD 100"], [], [""]])
def test_one_name_that_matches_nothing_changes_nothing(nightly, out, names):
    nightly()
    before = snapshot(out)
    with pytest.raises(UsageError, match=r"did you mean 'HD 100\d'|name a star"):
        forget(out, names)
    assert snapshot(out) == before


def test_a_star_is_forgotten_under_all_the_names_that_a_table_gives_it(
    nightly, archive, out, tmp_path
):
    for number, name in enumerate(["HD 10700", "tau Cet"]):
        with fits.open(archive / f"{number}.fits", mode="update") as file:
            del file[0].header["RA"], file[0].header["DEC"]
            file[0].header["OBJECT"] = name
        settle(archive / f"{number}.fits")
    (tmp_path / "stars.csv").write_text("star,aliases\nHD 10700,tau Cet\n")
    assert nightly(stars=tmp_path / "stars.csv").stars == 3
    assert len(load_spectra(out, "HD 10700")) == len(forget(out, "HD 10700").changed) == 2


def test_a_damaged_copy_of_the_catalogue_before_does_not_stop_it(nightly, out):
    nightly()
    content = bytearray((out / CANDIDATES).read_bytes())
    content[4:400] = bytes(396)  # its first pages, so that it still opens
    (out / PREVIOUS_CANDIDATES).write_bytes(content)
    assert forget(out, "HD 1000").stars == 3
