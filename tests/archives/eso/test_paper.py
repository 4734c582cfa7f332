import hashlib
import re
import subprocess
import sys
from pathlib import Path

import pooch
import pytest

from survey_scorer.archives.eso import paper
from survey_scorer.archives.listing import list_sources
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.bundle import load_bundle
from survey_scorer.settings import read_toml
from survey_scorer.simulation import Population, simulate
from tests.archives.eso.stand_in import Reply, dp_id, source

LABELLED = "eso:list=paper-labelled"
TABLE = b"Filename,Target,Jupiter Host,Facility\nADP_2014_09_16T11_00_00.001,HD1,N,HARPS\n"


@pytest.fixture
def publish(eso, monkeypatch):
    """Serves a list of the suite's making, and pins its hash."""

    def publish(name, content):
        file, _ = paper.LISTS[name]
        eso.lists[file] = content
        monkeypatch.setitem(paper.LISTS, name, (file, hashlib.sha256(content).hexdigest()))

    return publish


def test_a_list_is_fetched_once_and_is_a_source(eso, publish):
    publish("paper-labelled", TABLE)
    assert Path(paper.local_table(LABELLED)).read_bytes() == TABLE
    assert [file.source for file in list_sources([LABELLED]).files] == [source(1)]
    assert len(eso.requests) == 1


def test_any_other_table_is_left_alone(eso):
    assert paper.local_table("paper-labelled") == "paper-labelled"
    assert eso.requests == []


def test_a_list_with_another_hash_is_refused_and_not_kept(eso, tmp_path):
    eso.lists["Labelled_Dataset.csv"] = TABLE
    with pytest.raises(SurveyScorerError, match=r"not the paper's list.*put a copy at"):
        paper.local_table(LABELLED)
    assert list((tmp_path / "cache/survey-scorer").iterdir()) == []


def test_a_copy_that_has_been_edited_is_replaced(publish):
    publish("paper-labelled", TABLE)
    Path(paper.local_table(LABELLED)).write_bytes(TABLE.replace(b",N,", b",Y,"))
    assert Path(paper.local_table(LABELLED)).read_bytes() == TABLE


def test_a_list_is_asked_for_again_after_a_fault(eso, publish):
    publish("paper-labelled", TABLE)
    eso.faults["lists"] = [Reply(503), Reply(body=TABLE, cut=9), Reply(body=b"<html/>")]
    assert Path(paper.local_table(LABELLED)).read_bytes() == TABLE


def test_a_copy_that_the_user_put_in_the_cache_needs_no_server(eso, publish, tmp_path):
    publish("paper-labelled", TABLE)
    copy = tmp_path / "cache/survey-scorer/Labelled_Dataset.csv"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(TABLE)
    assert paper.fetch_list("paper-labelled").samefile(copy)
    assert eso.requests == []


def test_a_cache_that_cannot_be_written_is_named(publish, tmp_path):
    publish("paper-labelled", TABLE)
    (tmp_path / "cache").touch()
    with pytest.raises(UsageError, match=r"cannot write .*Labelled.*XDG_CACHE_HOME"):
        paper.fetch_list("paper-labelled")


def test_a_list_is_fetched_without_a_login(eso, publish, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    publish("paper-labelled", TABLE)
    paper.fetch_list("paper-labelled")
    assert [request.authorization for request in eso.requests] == [None]


def test_pooch_is_silent_only_while_a_list_is_fetched(publish, caplog, monkeypatch):
    monkeypatch.setattr(pooch.get_logger(), "handlers", [caplog.handler])
    publish("paper-labelled", TABLE)
    paper.fetch_list("paper-labelled")
    pooch.get_logger().info("afterwards")
    assert [record.message for record in caplog.records if record.name == "pooch"] == ["afterwards"]


def test_pooch_is_not_imported_for_another_table():
    code = f"import sys, {paper.__name__} as p; p.local_table('a.csv'); print(*sys.modules)"
    assert "pooch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_list_that_cannot_be_had_is_an_outage():
    listing = list_sources([LABELLED])
    assert listing.outage
    assert "HTTP 404" in listing.problems[0]


@pytest.mark.parametrize(("name", "count"), [("labelled", 5417), ("unlabelled", 25_174)])
def test_the_real_lists_have_the_pinned_hashes(eso, test_data, name, count):
    eso.lists = {path.name: path.read_bytes() for path in (test_data / "paper").glob("*.csv")}
    assert len(list_sources([f"eso:list=paper-{name}"]).files) == count


def shortened(name):
    """A shipped recipe on two short bins, with two epochs and one candidate for each network."""
    from survey_scorer.training.recipe import Recipe

    recipe = read_toml(Path(__file__).parents[3] / "training" / name)
    for network in {"voter", "autoencoder", "pretrained_voter", "meta"} & recipe.keys():
        recipe[network] |= {"epochs": 2, "candidates": 1}
    grid = {"start": 5000.0, "step": 0.03, "pixels": 1024}
    return Recipe.parse(recipe | {"preprocessing": {"steps": "paper", "grid": grid, "bins": 2}})


@pytest.mark.integration
@pytest.mark.parametrize(
    ("recipe", "spectra"), [("paper-basic.toml", 60), ("paper-pretrained.toml", 72)]
)
def test_a_paper_recipe_fetches_its_lists_and_spectra_and_resumes(
    eso, publish, hasty_client, tmp_path, recipe, spectra
):
    from survey_scorer.training.train import train

    labels = simulate(tmp_path / "sky", Population(stars=20, per_star=3, unlabelled=12))
    files = [tmp_path / "sky" / path for path in labels["path"]]
    for number, path in enumerate([*files, *(tmp_path / "sky/unlabelled").iterdir()]):
        eso.add(number, path.read_bytes())
    names = [re.sub(r"[-:]|\.(?=2014)", "_", dp_id(number)) for number in range(len(labels))]
    rows = [f"{names[r.Index]},{r.star},{'NY'[r.host]},{r.instrument}" for r in labels.itertuples()]
    publish("paper-labelled", "\n".join(["Filename,Target,Jupiter Host,Facility", *rows]).encode())
    # As in the real list, some of the labelled spectra are in it too.
    publish("paper-unlabelled", "\r\n".join(["Filename", *map(dp_id, range(57, 72))]).encode())
    eso.withdraw(0)
    options = {"recipe": shortened(recipe), "client": hasty_client}

    eso.always[dp_id(5)] = Reply(503)
    with pytest.raises(SurveyScorerError, match=r"1 of the labelled spectra.*HTTP 503.*resume"):
        train(None, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()

    eso.always.clear()
    eso.requests.clear()
    train(None, tmp_path / "model", **options)
    fetched = sorted(request.path.removeprefix("/file/") for request in eso.downloads)
    assert fetched == [dp_id(number) for number in (5, *range(60, spectra))]
    assert load_bundle(tmp_path / "model").manifest.preprocessing.steps == "paper"
