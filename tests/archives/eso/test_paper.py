import hashlib
from pathlib import Path

import pytest

from survey_scorer.archives.eso import paper
from survey_scorer.archives.listing import list_sources
from survey_scorer.errors import SurveyScorerError
from tests.archives.eso.stand_in import Reply, source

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
