"""Nothing that happens to a file takes its spectrum away, unless a usable one replaces it."""

from dataclasses import replace

import numpy as np
import pytest

from survey_scorer import forget, load_spectra
from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.results.cleaning import clean
from survey_scorer.results.verification import verify
from survey_scorer.simulation import write_fits
from survey_scorer.spectra import reading
from survey_scorer.spectra.preprocessing import Preprocessing
from tests.bundles import write_depth_bundle
from tests.files import settle, write_star
from tests.outputs import by_file, read, stars, stored_rows


def zero_the_end(path, kept=0.2):
    """As a download leaves a file that it has made room for, but not filled."""
    content = path.read_bytes()
    path.write_bytes(content[: round(kept * len(content))].ljust(len(content), b"\0"))


def corrupt_the_flux(path):
    exposure = reading.read_exposure(path)
    write_fits(
        replace(exposure, flux=exposure.flux * np.resize([1, 1, 1e5], exposure.flux.size)), path
    )


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:500_000]),
    "empty": lambda path: path.write_bytes(b""),
    "too little coverage": zero_the_end,
    "part missing": lambda path: zero_the_end(path, kept=0.9),
    "corrupt flux": corrupt_the_flux,
}


def make_unreadable(path):
    """Permissions do not bind root, so a folder takes the file's place."""
    path.unlink()
    path.mkdir()


@pytest.fixture
def manifest(archive, tmp_path):
    (tmp_path / "list.csv").write_text("path\n" + "".join(f"archive/{n}.fits\n" for n in range(4)))
    return tmp_path / "list.csv"


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_file_that_is_damaged_keeps_its_score_and_fails_that_run(nightly, archive, out, cause):
    nightly()
    before = by_file(out).loc["0.fits"]
    DAMAGE[cause](archive / "0.fits")
    settle(archive / "0.fits")
    record = nightly()
    assert (record.counts, record.damaged, record.exit_status) == ({"scored": 4}, 1, 1)
    clean(out)
    record = nightly()
    assert (record.read, record.exit_status) == (0, 0)
    row = by_file(out).loc["0.fits"]
    assert (row["score"], row["cause"]) == (before["score"], "file damaged")
    assert row["reason"].startswith(f"file damaged: {cause}: ")
    assert len(load_spectra(out, "HD 1000")) == 1

    write_star(archive / "0.fits", 0)
    assert nightly().reasons == {}
    clean(out)
    assert stored_rows(out) == 4


def test_damage_that_an_interrupted_run_found_fails_the_next(nightly, archive):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    nightly()
    DAMAGE["empty"](archive / "0.fits")
    settle(archive / "0.fits")
    with pytest.raises(KeyboardInterrupt):
        nightly(progress=interrupt)
    record = nightly()
    assert (record.read, record.exit_status) == (0, 1)


def test_a_damaged_file_is_rescored_from_the_store_in_the_same_run(nightly, archive, tmp_path):
    nightly()
    DAMAGE["empty"](archive / "0.fits")
    settle(archive / "0.fits")
    write_depth_bundle(tmp_path / "other", gain=3)
    assert nightly(model=tmp_path / "other").counts == {"scored": 4}


@pytest.mark.parametrize("still_listed", [True, False])
def test_a_file_that_is_unreadable_in_one_run_and_then_deleted_keeps_its_row(
    nightly, archive, manifest, out, still_listed
):
    nightly(manifest)
    make_unreadable(archive / "0.fits")
    record = nightly(manifest)
    assert (record.reasons, record.exit_status) == ({"scored": {"unreadable": 1}}, 1)
    (archive / "0.fits").rmdir()
    record = nightly(manifest if still_listed else archive)
    assert (record.counts, record.reasons, record.exit_status) == ({"scored": 4}, {}, 0)
    clean(out)
    assert (stored_rows(out), verify(out).sound) == (4, True)


def test_a_usable_replacement_takes_the_place_of_a_spectrum(nightly, archive, out):
    nightly()
    write_star(archive / "0.fits", 7)
    assert nightly().exit_status == 0
    clean(out)
    assert (stars(out), stored_rows(out)) == ({"HD 1007", "HD 1001", "HD 1002", "HD 1003"}, 4)


def test_a_file_with_a_part_missing_is_accepted_once_it_is_forgotten(nightly, archive, out):
    nightly()
    zero_the_end(archive / "0.fits", kept=0.9)
    nightly()
    forget(out, archive / "0.fits")
    row = by_file(out).loc["0.fits"]
    assert (row["status"], row["coverage"] < 0.95, nightly().reasons) == ("scored", True, {})


def test_a_spectrum_that_an_earlier_model_scored_is_not_replaced_by_one_that_none_has(
    nightly, archive, out, tmp_path
):
    nightly()
    write_depth_bundle(tmp_path / "fussy", preprocessing=Preprocessing(resolving_power=200_000))
    zero_the_end(archive / "0.fits")
    nightly(model=tmp_path / "fussy")
    clean(out)
    assert nightly().counts == {"scored": 4}


def test_a_rejection_lasts_as_long_as_its_reader(nightly, archive, client_here, monkeypatch):
    def refuse(content):
        raise UnusableSpectrumError("no spectrum", "the layout is unknown")

    nightly(archive / "0.fits")
    corrupt_the_flux(archive / "1.fits")
    nightly(archive / "1.fits")
    with monkeypatch.context() as patch:
        patch.setattr(reading, "read_exposures", refuse)
        assert nightly(client=client_here).counts == {"scored": 1, "rejected": 3}
    assert nightly().read == 0
    monkeypatch.setattr(reading, "READER_VERSION", reading.READER_VERSION + 1)
    record = nightly(archive / "0.fits", client=client_here)
    assert (record.read, record.counts) == (3, {"scored": 3, "rejected": 1})
    assert nightly(client=client_here).read == 0


def test_a_file_may_hold_many_spectra(nightly, archive, out, client_here, monkeypatch):
    exposures = [reading.read_exposure(archive / f"{number}.fits") for number in range(4)]
    exposures[1] = replace(exposures[1], flux=np.ones_like(exposures[1].flux))
    monkeypatch.setattr(
        reading,
        "read_exposures",
        lambda content: (replace(one, member=member) for member, one in enumerate(exposures)),
    )

    def night():
        nightly(archive / "0.fits", client=client_here)
        return read(out)[["member", "status"]].to_numpy().tolist()

    assert night() == [[0, "scored"], [1, "rejected"], [2, "scored"], [3, "scored"]]
    assert load_spectra(out, "HD 1002")[0].meta["member"] == 2
    forget(out, "HD 1002")
    assert stars(out) == {"HD 1000", "HD 1003"}
    del exposures[:2]
    settle(archive / "0.fits")
    assert (night(), stars(out)) == ([[0, "scored"], [1, "scored"]], {"HD 1002", "HD 1003"})
    clean(out)
    assert stored_rows(out) == 2
