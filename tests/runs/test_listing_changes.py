import math
import random
from functools import reduce

from survey_scorer.archives.listing import merge_entries
from survey_scorer.archives.source import MISSING, SourceFile
from survey_scorer.columns import from_table
from survey_scorer.runs import listing_changes
from survey_scorer.runs.listing_changes import compare_listing, load_listing
from tests.ledgers import file_row, writing


def sources(result):
    return sorted(source for page in result.pages() for source in page["source"].to_pylist())


def test_a_file_that_is_listed_twice_gets_one_row_with_what_was_listed_last(out, monkeypatch):
    monkeypatch.setattr(listing_changes, "PAGE_ROWS", 7)
    rng = random.Random(0)
    files = [
        SourceFile(f"/{rng.randrange(30)}", "1:1", rng.choice([None, "", "a", "b"]), ra, ra)
        for ra in rng.choices([None, math.nan, 1.0, 2.0], k=60)
    ]
    names = {file.source for file in files}
    expected = [reduce(merge_entries, (f for f in files if f.source == name)) for name in names]
    with writing(out) as ledger:
        (held,) = load_listing(ledger, iter(files)).pages()
    assert sorted(map(repr, from_table(SourceFile, held))) == sorted(map(repr, expected))


def test_only_files_that_differ_from_the_ledger_count_as_changed(out):
    known = {"listed_star": "HD 1", "listed_ra": 1.0, "listed_dec": 2.0}
    now_listed = {
        "same": SourceFile("same", "same"),
        "said again": SourceFile("said again", "same", "HD 1", 1.0, 2.0),
        "changed": SourceFile("changed", "other"),
        "missing": SourceFile("missing", MISSING),
        "renamed": SourceFile("renamed", "same", "HD 2"),
        "unplaced": SourceFile("unplaced", "same", None, math.nan, math.nan),
    }
    with writing(out) as ledger:
        ledger.add("files", [file_row(name, **known) for name in [*now_listed, "gone"]])
        ledger.commit()
        found = compare_listing(
            ledger, load_listing(ledger, [*now_listed.values(), SourceFile("new", "same")])
        )
        assert sources(found.changed) == ["changed", "missing", "new", "renamed", "unplaced"]
        assert (sources(found.unlisted), found.n_listed) == (["gone"], 7)
