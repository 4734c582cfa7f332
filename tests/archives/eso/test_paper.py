import hashlib
import re
from pathlib import Path

import pytest

from survey_scorer.archives.eso import paper
from survey_scorer.archives.listing import list_sources
from survey_scorer.errors import SurveyScorerError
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
    assert not (tmp_path / "cache").exists()


def test_a_copy_that_has_been_edited_is_replaced(publish):
    publish("paper-labelled", TABLE)
    Path(paper.local_table(LABELLED)).write_bytes(TABLE.replace(b",N,", b",Y,"))
    assert Path(paper.local_table(LABELLED)).read_bytes() == TABLE


def test_a_list_is_asked_for_again_after_a_fault(eso, publish):
    publish("paper-labelled", TABLE)
    eso.faults["lists"] = [Reply(503), Reply(body=TABLE, cut=9), Reply(body=b"<html/>")]
    assert Path(paper.local_table(LABELLED)).read_bytes() == TABLE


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
