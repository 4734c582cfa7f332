import shutil

import pytest

from survey_scorer.errors import UsageError
from survey_scorer.model import bundle
from survey_scorer.results.cleaning import clean
from survey_scorer.results.output import CANDIDATES
from tests.bundles import write_depth_bundle
from tests.files import write_star
from tests.outputs import read

HEADING = "pl_name,hostname,ra,dec,pl_bmassj,pl_bmassjlim\n"


def hosts(out):
    stars = read(out, CANDIDATES)
    return None if stars["known_host"].isna().all() else set(stars["star"][stars["known_host"]])


def test_the_model_is_remembered_even_when_its_folder_has_gone(nightly, depth_model, out, tmp_path):
    mine = shutil.copytree(depth_model, tmp_path / "mine")
    model_id = nightly(model=mine).model_id
    shutil.rmtree(mine)
    clean(out)
    record = nightly(model=None)
    assert (record.model_id, record.rescored) == (model_id, 0)

    shutil.rmtree(out / "models")
    with pytest.raises(UsageError, match="give --model"):
        nightly(model=None)


def test_going_back_to_an_earlier_model_rescores_only_what_is_new(nightly, archive, out):
    nightly()
    assert nightly(model="starter").rescored == 4
    write_star(archive / "4.fits", 4)
    assert nightly(model=None).model_id.startswith("starter-")
    clean(out)
    record = nightly()
    assert (record.rescored, record.counts) == (1, {"scored": 5})


def test_a_folder_on_the_starter_follows_it_through_upgrades(nightly, tmp_path, monkeypatch):
    nightly(model=None)
    later = write_depth_bundle(tmp_path / "later", name="starter")
    monkeypatch.setattr(bundle, "STARTER", tmp_path / "later")
    record = nightly(model=None)
    assert (record.model_id, record.rescored) == (later.model_id, 4)


def test_the_table_of_planets_is_remembered_until_none_is_given(
    nightly, out, tmp_path, monkeypatch
):
    table = tmp_path / "planets.csv"
    table.write_text(f"{HEADING}b,HD 1000,1,-30,1,0\n")
    monkeypatch.chdir(tmp_path)
    nightly(planets="planets.csv")
    monkeypatch.chdir("/")
    nightly()
    assert hosts(out) == {"HD 1000"}
    table.write_text(f"{HEADING}b,HD 1001,2,-30,1,0\n")
    nightly()
    assert hosts(out) == {"HD 1001"}
    table.write_text("")
    assert (nightly().exit_status, hosts(out)) == (1, {"HD 1001"})
    table.unlink()
    nightly()
    assert hosts(out) == {"HD 1001"}
    nightly(planets="none")
    nightly()
    assert hosts(out) is None


def test_a_run_that_is_refused_changes_nothing_that_is_remembered(nightly, tmp_path):
    model_id = nightly().model_id
    (tmp_path / "planets.csv").write_text("not,planets\n1,2\n")
    with pytest.raises(UsageError):
        nightly(model="starter", planets=tmp_path / "planets.csv")
    assert nightly(model=None).model_id == model_id
