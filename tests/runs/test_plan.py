from itertools import product

from survey_scorer.archives.source import MISSING, SourceFile
from survey_scorer.results.rows import DAMAGED_IN_STORE, ScoreRow, SpectrumRow
from survey_scorer.runs.listing_changes import compare_listing, load_listing
from survey_scorer.runs.plan import BATCH_SIZE, DOWNLOAD_BATCH_SIZE, make_plan
from survey_scorer.spectra.exposure import Observation
from tests.ledgers import LONG_AGO, file_row, writing

#: What the ledger may know of a file whose fingerprint was `same`: its row, and its score's.
STATES = {
    "scored": ({}, {}),
    "scored by another model": ({}, {"model_id": "old"}),
    "scoring failed": ({}, {"status": "failed"}),
    "damaged in the store": ({}, {"status": "failed", "cause": DAMAGED_IN_STORE}),
    "scored, then damaged": ({"status": "rejected"}, {}),
    "scored, then unreadable": ({"status": "failed"}, {}),
    "rejected": ({"status": "rejected"}, None),
    "rejected by an earlier reader": ({"status": "rejected", "reader_version": 0}, None),
    "deferred": ({"status": "deferred"}, None),
    "failed": ({"status": "failed"}, None),
    "failed, then forgotten": ({"status": "failed", "forgotten": [0]}, None),
}
NEVER_READ = (None, "deferred", "failed")
TO_RETRY = ("damaged in the store", "scored, then unreadable", "rejected by an earlier reader")


def listed(ledger, files):
    return compare_listing(ledger, load_listing(ledger, files))


def expected_steps(state, now_listed):
    """For a file that is not on the disk unless it is listed."""
    read = now_listed == "changed" or (now_listed == "same" and state in (*NEVER_READ, *TO_RETRY))
    steps = {
        "read": read
        or (now_listed == MISSING and state in NEVER_READ),  # so that it fails, by name
        "rescore": state in ("scored by another model", "scoring failed")
        or (state == "damaged in the store" and not read),
        "drop": now_listed is None and state in ("deferred", "failed"),
    }
    return {step for step in steps if steps[step]}


def test_each_file_gets_exactly_the_steps_that_its_history_calls_for(out):
    histories = product([None, *STATES], [None, "same", "changed", MISSING])
    named = {f"/no/such/folder/{number}": history for number, history in enumerate(histories)}
    with writing(out) as ledger:
        for name, (state, _) in named.items():
            file, score = STATES.get(state, (None, None))
            if score is not None:
                ledger.add("spectra", [SpectrumRow(name, 0, Observation(), array_name="a")])
                ledger.add("scores", [ScoreRow(name, 0, **{"model_id": "new"} | score)])
            if file is not None:
                ledger.add(
                    "files", [file_row(name, content=None if score is None else name, **file)]
                )
        ledger.commit()
        before = set(ledger.column("SELECT source FROM files"))
        listing = [SourceFile(name, now) for name, (_, now) in named.items() if now]
        plan = make_plan(ledger, listed(ledger, listing), "new")
        to_read = [row for page in plan.to_read.pages() for row in page.to_pylist()]
        steps = {
            "read": {row["source"] for row in to_read},
            "rescore": {
                name for page in plan.to_rescore.pages() for name in page["content"].to_pylist()
            },
            "drop": before - set(ledger.column("SELECT source FROM files")),
        }
    found = {history: {s for s in steps if name in steps[s]} for name, history in named.items()}
    assert found == {history: expected_steps(*history) for history in named.values()}
    assert all((row["added"] == LONG_AGO.date()) == (row["source"] in before) for row in to_read)


def test_nothing_is_dropped_in_a_run_when_a_source_is_unreachable(out):
    with writing(out) as ledger:
        ledger.add("files", [file_row("/no/such/file.fits", status="failed")])
        ledger.commit()
        make_plan(ledger, listed(ledger, []), "new", may_drop=False)
        assert len(ledger.query("FROM files")) == 1


def test_batches_are_bounded_and_every_worker_gets_some(out):
    def sizes(prefix, files, workers, size=60_000):
        listing = [SourceFile(f"{prefix}{number}", f"{size}:1") for number in range(files)]
        plan = make_plan(ledger, listed(ledger, listing), "new")
        return list(map(len, plan.batches(workers=workers)))

    with writing(out) as ledger:
        many = sizes("/", 10_000, 2)
        assert (max(many), sum(many)) == (BATCH_SIZE, 10_000)
        for unknown_or_echelle in "", 1_500_000, 5_300_000:
            assert max(sizes("/", 1000, 2, unknown_or_echelle)) == 64
        assert max(sizes("/", 1000, 2, 200_000_000)) == 2
        assert max(sizes("eso:id=", 1000, 2)) == DOWNLOAD_BATCH_SIZE
        assert len(sizes("/", 20, 8)) >= 8
